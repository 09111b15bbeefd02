import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from casewise_models.machine import MemoryBudget, cpu_quota


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "400000 100000"}, 4),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({}, 64),
    ],
)
def test_threads_follow_the_containers_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert cpu_quota(tmp_path) == cores


def test_threads_never_hold_more_than_the_budget_and_an_oversized_one_runs_alone():
    budget, held, seen, lock = MemoryBudget(100), [], [], threading.Lock()

    def decode(size):
        with budget.hold(size):
            with lock:
                held.append(size)
                seen.append(list(held))
            time.sleep(0.002)
            with lock:
                held.remove(size)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(decode, [40, 40, 500, 10] * 10))
    assert len(seen) == 40
    assert all(sum(sizes) <= 100 or sizes == [500] for sizes in seen)
