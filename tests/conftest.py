import os

# Before any library loads: pytest runs a process on each core, and OpenMP threads spin while they wait for one.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")

import sys
from pathlib import Path

import pytest

from kaggle_blend.cli.main import main

# Importing kaggle logs in to the real site. Only the stand-in's fixture lifts this bar, and no child process does.
sys.modules["kaggle"] = None
NO_KAGGLE = str(Path(__file__).with_name("no_kaggle"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [NO_KAGGLE, os.getenv("PYTHONPATH")]))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.fixture
def cli(capsys):
    """Run a command in this process, check its exit code, and return what it printed."""

    def run(*words, code=0):
        capsys.readouterr()
        try:
            found = main([str(word) for word in words])
        except SystemExit as stop:
            found = stop.code
        printed = capsys.readouterr()
        assert found == code, printed.err
        return printed

    return run
