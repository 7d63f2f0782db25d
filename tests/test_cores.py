import os
from pathlib import Path

import pytest

from kaggle_blend import parallel


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(parallel, "CPU_QUOTA_FILES", (("max",), ("quota", "period")))
    monkeypatch.setattr(parallel, "_cpu_quota", parallel._cpu_quota.__wrapped__)
    monkeypatch.delenv("OMP_NUM_THREADS")


@pytest.mark.parametrize(("asked", "cores"), [("3", 3), ("2,1", 2), ("64", 8), ("", 8), ("0", 8), ("many", 8)])
def test_omp_num_threads_is_honoured(monkeypatch, asked, cores):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert parallel.core_count() == cores


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"max": "250000 100000\n"}, 3),
        ({"max": "max 100000\n"}, 8),
        ({"quota": "50000\n", "period": "100000\n"}, 1),
        ({"quota": "-1\n", "period": "100000\n"}, 8),
    ],
)
def test_a_containers_quota_is_honoured(files, cores):
    for name, text in files.items():
        Path(name).write_text(text)
    assert parallel.core_count() == cores


def test_small_data_gets_one_thread():
    assert (parallel.threads_for(900 * 30), parallel.threads_for(10**9)) == (1, 8)
