"""The network from the extra `nets`, beyond what every family must do."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

import kaggle_blend as kb
from kaggle_blend.codec import from_json, to_json
from kaggle_blend.deadline import Deadline
from kaggle_blend.models.families import tabm
from kaggle_blend.models.rows import FitOptions, Rows

needs_torch = pytest.mark.skipif(not tabm.TABM.is_installed, reason="the extra nets is optional")


def table(rows=400, columns=3):
    return np.random.default_rng(0).normal(size=(rows, columns)).astype(np.float32)


def small(**settings):
    return tabm.TabM(**{"members": 2, "width": 16, "max_epochs": 12, "learning_rate": 0.02} | settings)


@needs_torch
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_stored_arrays_predict_what_the_libraries_do(classes):
    import torch

    x = table()
    x[:, 1] = x[:, 1] > 0
    edges = {0: np.float32([-1, 0, 0.5, 2]), 2: np.float32([-2, 0, 1])}
    net = tabm._Net(small(classify=bool(classes)), edges, 3, classes or 1, seed=0)
    rows = Rows(x, np.arange(len(x)) % (classes or 5), np.ones(len(x), np.float32), None)
    for _ in range(5):
        net.step(rows, np.arange(100), 0.05)
    embedded = net.averaged["embed"](torch.from_numpy(x[:, [0, 2]].clip(np.float32([-1, -2]), np.float32([2, 1]))))
    scores = net.averaged["members"](torch.cat([torch.from_numpy(x), embedded.flatten(1)], dim=1))
    expected = scores.softmax(2).mean(1) if classes else scores.mean(1)[:, 0]
    arrays = []
    state = from_json(to_json(net.state(), attachments=arrays), tabm.FittedTabM, attachments=arrays)
    assert state.predict(x) == pytest.approx(expected.numpy(), abs=1e-4)


@needs_torch
@pytest.mark.parametrize(
    ("loss", "weights", "best"),
    [("squared", (1, 1, 1), 14), ("squared", (8, 1, 1), 4.9), ("absolute", (1, 1, 1), 11), ("relative", (1, 1, 1), 1)],
)
def test_it_heeds_the_loss_and_the_weights(loss, weights, best):
    y = np.tile([1.0, 11.0, 30.0], 300)
    model = small(metric_loss=loss).fit(np.zeros((len(y), 1)), y, np.tile(weights, 300))
    assert model.predict(np.zeros((1, 1)))[0] == pytest.approx(best, abs=0.7)


@needs_torch
def test_a_wide_table_has_only_its_most_telling_columns_embedded(monkeypatch):
    monkeypatch.setattr(tabm, "MAX_EMBEDDED", 2)
    x = table(1_000, 30)
    model = small(max_epochs=1).fit(x, x[:, 7] ** 2 + x[:, 21])
    assert [embedding.column for embedding in model.fitted_.embeddings] == [7, 21]


@needs_torch
def test_it_takes_a_sparse_matrix():
    x = sparse.csc_matrix(table() > 0.5)
    y = x.toarray()[:, 1]
    assert (small(classify=True).fit(x, y).predict(x) == y).all()


@needs_torch
def test_it_neither_changes_nor_depends_on_the_state_of_torch():
    import torch

    x = table(100)
    usual, other = (small(max_epochs=2).fit(x, x[:, 0], options=FitOptions(seed)).predict(x) for seed in (1, 2))
    threads, drawn = torch.get_num_threads(), torch.manual_seed(5).get_state()
    torch.set_num_threads(3)
    try:
        with torch.inference_mode():
            again = small(max_epochs=2).fit(x, x[:, 0], options=FitOptions(1)).predict(x)
        assert torch.get_num_threads() == 3 and torch.equal(torch.get_rng_state(), drawn)
    finally:
        torch.set_num_threads(threads)
    assert np.array_equal(usual, again) and not np.allclose(usual, other)


@pytest.mark.parametrize(("seconds", "steps"), [(200, 184), (5_000, 1_000)])
def test_its_schedule_cools_down_in_the_time_that_it_has(monkeypatch, seconds, steps):
    clock = SimpleNamespace(now=0, time=lambda: clock.now)
    monkeypatch.setattr(tabm, "time", clock)
    monkeypatch.setattr("kaggle_blend.deadline.time", clock)
    deadline = Deadline(seconds)
    schedule, rates = tabm._Schedule(1_000, deadline), []
    while not schedule.is_over:
        rates.append(schedule.advance())
        clock.now += 1
    assert len(rates) == steps and max(rates) == 1 and rates[-1] < 0.01
    assert bool(deadline.stops) == (steps < 1_000)


@pytest.mark.parametrize("settings", [{"members": 0}, {"width": 6.5}, {"learning_rate": "fast"}, {"weight_decay": -1}])
def test_a_setting_that_would_fail_is_refused(settings):
    with pytest.raises(kb.BlendError, match=next(iter(settings))):
        tabm.TabM(**settings).check_settings(0)
