import sys

from kaggle_blend.cli.main import program

if __name__ == "__main__":
    sys.exit(program())
