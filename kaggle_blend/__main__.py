import sys

from kaggle_blend.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
