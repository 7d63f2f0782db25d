"""First on the path of every process that the tests start, so that none can reach for the real site."""

raise ImportError("the tests allow the kaggle package only beside the stand-in")
