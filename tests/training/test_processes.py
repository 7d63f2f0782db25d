import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from simulation import competition

import kaggle_blend as kb


def test_a_worker_that_dies_costs_only_its_fold():
    comp, _ = competition("regression", saved=False, init={"folds": 2})

    def fatal(fold):
        if fold.number == 1:
            os._exit(9)
        return fold.x_valid["x"], fold.x_test["x"]

    with pytest.raises(kb.BlendError, match="Its process died"):
        comp.fit("m", fatal, jobs=2)
    assert comp.models()["status"].tolist() == ["1 of 2 folds"]


def test_workers_end_when_their_parent_is_killed():
    competition("regression", saved=False, init={"folds": 2})
    script = """
import os, time, kaggle_blend as kb
kb.Competition().fit("m", lambda fold: (open(f"{os.getpid()}.pid", "w"), time.sleep(300)), folds=[0], jobs=2)
"""
    parent = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL)
    while not (started := list(Path().glob("*.pid"))):
        assert parent.poll() is None
        time.sleep(0.05)
    worker = psutil.Process(int(started[0].stem))
    parent.kill()
    parent.wait()
    for _ in range(600):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    worker.kill()
    pytest.fail("The worker outlived its parent.")
