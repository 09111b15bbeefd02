"""A million cases beside a thousand, and how training grows from 10,000 to 100,000 rows."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import faiss
import numpy as np
import psutil

from benchmarks.common import COMMAND, casewise, publish, write_rows
from benchmarks.load import drive, post, started
from casewise import Explainer
from casewise_index.cases import Cases

COLUMNS = [f"x{number}" for number in range(8)]
RECIPE = f"""name = "big"
data = {{ table = "table.csv", id = "id", split = "split" }}
input = {{ kind = "features", columns = {COLUMNS} }}
label = {{ kind = "class", column = "label" }}
explanation = {{ kind = "class", columns = ["reason"] }}
"""


def inputs(count, seed):
    return np.random.default_rng(seed).normal(size=(count, len(COLUMNS))).round(4)


def write_table(path, cases, seed, held_out=0):
    """Eight independent normal features: no clusters for an index to lean on."""
    x = inputs(cases + 2 * held_out, seed)
    signal = x[:, 0] * x[:, 1] + x[:, 2] + np.random.default_rng(seed + 100).normal(0, 0.3, len(x))
    labels, reasons = np.digitize(signal, [-0.6, 0.6]), np.abs(x[:, :3]).argmax(1)
    splits = ["train"] * cases + ["validation", "test"] * held_out
    rows = (
        [f"s{seed}n{row}", *x[row].tolist(), labels[row], f"{labels[row]} by x{reasons[row]}", splits[row]]
        for row in range(len(x))
    )
    return write_rows(path, ["id", *COLUMNS, "label", "reason", "split"], rows)


def watched(*arguments):
    """A command's seconds, and the peak megabytes of all its processes together."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
        time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - began, peak / 1e6


def growth(folder):
    found = {}
    for cases in (10_000, 100_000):
        write_table(folder / "table.csv", cases, 0, cases // 20)
        found[cases] = watched("train", folder / "recipe.toml", "--store", folder / f"store-{cases}")
    rows = [[f"{cases:,}", f"{seconds:.0f}", f"{peak:,.0f}"] for cases, (seconds, peak) in found.items()]
    rows.append(["Growth", *(f"{large / small:.1f}x" for small, large in zip(*found.values(), strict=True))])
    publish("performance.md", "growth", ["Training cases", "Seconds", "Peak memory, MB"], rows)


def million(folder):
    store = folder / "store"
    write_table(folder / "table.csv", 1000, 0, 300)
    casewise("train", folder / "recipe.toml", "--store", store)
    seconds, peak = watched("cases", "add", "big", write_table(folder / "more.csv", 999_000, 1), "--store", store)
    queries = [dict(zip(COLUMNS, row, strict=True)) for row in inputs(1500, 2).tolist()]
    explainers = {version: Explainer.load(store / "big", version) for version in "12"}

    loaded = explainers["2"]._loaded
    embedded = np.array([loaded.embed(loaded.reader.features(loaded.reader.read(query)))[0] for query in queries[:500]])
    cases = Cases.open(loaded.folder / "cases")
    exact = [
        {cases.record(row)["id"] for row in rows} for rows in faiss.knn(embedded, cases.embeddings, 10)[1].tolist()
    ]
    served = [{case.id for case in explainers["2"].explain(query, 10).neighbors} for query in queries[:500]]
    recall = np.mean([len(ours & truth) / 10 for ours, truth in zip(served, exact, strict=True)])

    over_http, in_process = {"1": [], "2": []}, {"1": [], "2": []}
    with started([*COMMAND, "serve", "--store", store, "--port"]) as server:
        for start in range(0, len(queries), 250):
            for version, explainer in explainers.items():
                some = queries[start : start + 250]
                over_http[version] += drive(
                    server.port,
                    [post(f"/v1/models/big/explain?version={version}", {"input": query}) for query in some],
                    1,
                )
                for query in some:
                    began = time.perf_counter()
                    explainer.explain_json(query)
                    in_process[version].append(time.perf_counter() - began)

    def latencies(title, times):
        small, large = (1000 * statistics.median(each) for each in times.values())
        return [title, f"{small:.2f}", f"{large:.2f} ({large / small:.2f}x)"]

    size = sum(path.stat().st_size for path in loaded.folder.rglob("*")) / 1e6
    rows = [
        ["Recall@10 against exact search, on 500 new inputs", "1", f"{recall:.3f}"],
        latencies("A full answer over HTTP, median ms", over_http),
        latencies("A full answer in Python, median ms", in_process),
        ["`cases add`: seconds, peak MB, bundle MB", "", f"{seconds:.0f}, {peak:,.0f}, {size:,.0f}"],
    ]
    publish("performance.md", "million", ["The same model with", "1,000 cases", "1,000,000 cases"], rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["growth", "million"]:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "recipe.toml").write_text(RECIPE)
            {"growth": growth, "million": million}[name](Path(scratch))
