import time

import pytest

from kaggle_blend import parallel


@pytest.fixture(params=[1, 2, 5], autouse=True)
def thread_count(request, monkeypatch):
    monkeypatch.setattr(parallel, "thread_count", lambda: request.param)
    return request.param


def test_each_item_is_worked_once_in_order_and_few_are_held(thread_count):
    started = []

    def square(item):
        started.append(item)
        time.sleep(item % 3 / 1000)
        return item * item

    for place, result in enumerate(parallel.thread_map(square, range(60))):
        assert result == place * place
        assert len(started) <= place + 1 + 2 * thread_count
    assert sorted(started) == list(range(60))


def test_the_first_item_to_fail_is_reported_even_if_a_later_one_fails_sooner():
    def work(item):
        time.sleep(0.02 * (item == 1))
        if item:
            raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 1"):
        list(parallel.thread_map(work, range(9)))
