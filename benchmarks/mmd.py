"""`mmd_critic` beside a dense greedy baseline on USPS, and on 100,000 vectors."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.common import DATA, publish
from casewise import mmd_critic
from casewise_index.arrays import squared_distances


def dense(points, prototypes, criticisms, gamma):
    """Holds the whole kernel matrix, and sums it afresh at each step."""
    kernel = np.exp(-gamma * squared_distances(points, points))
    chosen, critics, everyone = [], [], np.arange(len(points))
    for size in range(1, prototypes + 1):
        free = np.setdiff1d(everyone, chosen)
        gains = kernel.mean(0)[free] - kernel[chosen][:, free].sum(0) / size
        chosen.append(int(free[gains.argmax()]))
    for _ in range(criticisms):
        free = np.setdiff1d(everyone, chosen + critics)
        witness, shared = np.abs(kernel.mean(0) - kernel[chosen].mean(0))[free], kernel[critics][:, free]
        variance = 1 - (np.linalg.inv(kernel[np.ix_(critics, critics)]) @ shared * shared).sum(0)
        critics.append(int(free[(witness + np.log(variance)).argmax()]))
    return chosen, critics


def ours(*arguments):
    picks = mmd_critic(*arguments)
    return picks.prototypes, picks.criticisms


def timed(method, large):
    if large:
        arguments = np.random.default_rng(0).normal(size=(100_000, 64)), 410, 20
    else:
        arguments = 2 * np.load(DATA / "usps/usps.npz")["X_train"].astype(float) - 1, 410, 20, 0.026
    began = time.perf_counter()
    return method(*arguments), time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def in_a_new_process(method, large=False):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(timed, method, large).result()


if __name__ == "__main__":
    slow, quick, large = in_a_new_process(dense), in_a_new_process(ours), in_a_new_process(ours, large=True)
    assert slow[0] == quick[0], "the picks differ"
    rows = [
        ["USPS, dense baseline", f"{slow[1]:.2f}", f"{slow[2]:.0f}"],
        ["USPS, `mmd_critic`, the same picks", f"{quick[1]:.2f} ({slow[1] / quick[1]:.1f}x faster)", f"{quick[2]:.0f}"],
        ["100,000 x 64, `mmd_critic`", f"{large[1]:.2f}", f"{large[2]:.0f}"],
    ]
    publish("performance.md", "mmd", ["410 prototypes and 20 criticisms", "Seconds", "Peak memory, MB"], rows)
