"""A real Dask scheduler and two worker processes, on loopback."""

import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from distributed import Client
from quick_models import make_quick
from simulation import competition, raw_competition

import kaggle_blend as kb


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(scope="module")
def cluster(folder):
    """The workers run in a folder of their own, where there is no data. The test that kills one comes last."""
    port = free_port()
    address, shared = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *words, *shared], cwd=folder, stderr=subprocess.DEVNULL)
        for words in commands
    ]
    try:
        with Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            yield client, address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_train_and_tune_on_a_cluster_equal_a_local_run(cluster, folder, cli, monkeypatch):
    make_quick(monkeypatch)
    comp, (_, address, _) = raw_competition(folds=2), cluster
    cli("train", "lgbm", "linear", "--scheduler", address)
    cli("tune", "linear", "--trials", 4, "--scheduler", address)
    local = kb.init("data", metric="auc", folds=2, artifacts="local")
    local.fit_built_in("lgbm", jobs=1)
    assert np.array_equal(comp.load("lgbm").test, local.load("lgbm").test)
    assert sorted(comp.models()["name"]) == ["lgbm", "linear", "linear_tuned"]
    assert not list(folder.rglob("*.parquet"))


def test_a_worker_killed_midway_loses_nothing(cluster):
    (comp, made), (client, _, workers) = competition("regression", saved=False), cluster

    def fatal_once(fold):
        if fold.number == 4 and not os.path.exists("died"):
            open("died", "w").close()
            time.sleep(5)  # Dask drops the idle worker's copy of the data, so the only one dies here.
            os.kill(os.getpid(), 9)
        return fold.x_valid["x"], fold.x_test["x"]

    comp.fit("m", fatal_once, scheduler=client)
    assert comp.load("m").oof == pytest.approx(made.oof["m0"])
    assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]


def test_an_unreachable_scheduler_gets_a_clear_error(cli, monkeypatch):
    monkeypatch.setattr("kaggle_blend.training.cluster.CONNECT_SECONDS", 1)
    raw_competition()
    assert "No Dask scheduler answers" in cli("train", "linear", "--scheduler", f"127.0.0.1:{free_port()}", code=1).err
