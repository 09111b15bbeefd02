"""20,000 good and bad requests with a version swap in the middle; then two workers, one of which is killed."""

import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import orjson

from benchmarks.common import COMMAND, TABLES, casewise, publish, read_rows, trained, write_rows
from benchmarks.load import drive, get, is_ready, post, started
from casewise import Explainer

REQUESTS, CONNECTIONS = 20_000, 64
ROUTE, PICTURES = "/v1/models/olfaction/explain", "/v1/models/melanoma/explain"
BAD = [
    (post(ROUTE, {"input": "C1CC"}), 422),
    (post(ROUTE, {"input": "C" * 10_000}), 422),
    (post(ROUTE, {"input": "C", "k": -1}), 422),
    (post(ROUTE, b'{"input": "C", "k": NaN}'), 400),
    (post(ROUTE, b'{"input": ' + b"[" * 5000), 400),
    (post(PICTURES, b"%PDF-1.7"), 422),
    (post("/v1/models/absent/explain", {"input": "C"}), 404),
    (get("/v1/models/olfaction/case?id=../current"), 404),
]


def prepare(store):
    """Requests, each with its status or with each version's exact answer."""
    for name in ("olfaction", "melanoma"):
        version = (trained(name) / "current").read_text().strip()
        shutil.copytree(trained(name) / version, store / name / "1")
        (store / name / "current").write_text("1")
    added = write_rows(
        store / "added.csv",
        ["cid", "smiles", "pleasantness"],
        ([f"new-{size}", "C" * size + "OC(=O)CCl", 50] for size in range(1, 9)),
    )
    casewise("cases", "add", "olfaction", added, "--store", store, "--no-promote")
    versions, pictures = (
        [Explainer.load(store / "olfaction", version) for version in "12"],
        Explainer.load(store / "melanoma"),
    )
    good = [
        (post(ROUTE, {"input": row["smiles"]}), [each.explain_json(row["smiles"]) for each in versions])
        for row in read_rows(TABLES["olfaction"])
    ]
    photos = [row["image"].read_bytes() for row in read_rows(TABLES["melanoma"])[:5]]
    pool = good + BAD * 15 + [(post(PICTURES, photo), [pictures.explain_json(photo)]) for photo in photos]
    return [pool[place] for place in np.random.default_rng(0).integers(len(pool), size=REQUESTS)]


def outcome(expected, status, body):
    if status == 0:
        return "lost"
    if isinstance(expected, int):
        return "refused rightly" if status == expected else "wrong"
    answer = orjson.loads(body)
    return f"right, version {expected.index(answer) + 1}" if answer in expected else "wrong"


def with_a_swap(store, plan):
    counts, memory, probes, swap, done = Counter(), [], [], [], threading.Event()
    with started([*COMMAND, "serve", "--store", store, "--port"]) as server:

        def check(number, status, body):
            counts[outcome(plan[number][1], status, body)] += 1
            counts["500"] += status == 500
            if number == REQUESTS // 2:
                swap.append(
                    subprocess.Popen(
                        [*COMMAND, "promote", "olfaction", "2", "--store", store], stdout=subprocess.DEVNULL
                    )
                )
            if (number + 1) % (REQUESTS // 8) == 0:
                memory.append(f"{server.megabytes():.0f}")

        def probe():
            while not done.wait(0.1):
                began = time.perf_counter()
                probes.append(time.perf_counter() - began if is_ready(server.port, "/readyz") else np.inf)

        threading.Thread(target=probe).start()
        try:
            drive(server.port, (request for request, _ in plan), CONNECTIONS, check)
        finally:
            done.set()
    assert swap[0].wait() == 0
    return [
        ["Right answers, from versions 1 and 2", f"{counts['right, version 1']:,} and {counts['right, version 2']:,}"],
        ["Bad requests refused with the right status", f"{counts['refused rightly']:,}"],
        ["Wrong, lost, and status 500", f"{counts['wrong']}, {counts['lost']}, {counts['500']}"],
        ["Memory after each eighth of the run, MB", ", ".join(memory)],
        [
            "`/readyz` under load: median and slowest, ms",
            f"{np.median(probes) * 1000:.0f} and {max(probes) * 1000:.0f}",
        ],
    ]


def with_a_kill(store, plan):
    counts, held = Counter(), []
    with started([*COMMAND, "serve", "--store", store, "--workers", 2, "--port"]) as server:
        time.sleep(5)  # for the second worker to load

        def check(number, status, body):
            counts[outcome(plan[number][1], status, body)] += 1
            if number == len(plan) // 3:
                workers = {
                    child: sum(each.status == "ESTABLISHED" for each in child.net_connections("tcp"))
                    for child in server.process.children()
                }
                busiest = max(workers, key=workers.get)
                held.append(workers[busiest])
                busiest.kill()

        drive(server.port, (request for request, _ in plan), CONNECTIONS, check)
    return [
        [
            f"Two workers, {len(plan):,} requests: connections of the one killed, requests lost, wrong",
            f"{held[0]}, {counts['lost']}, {counts['wrong']}",
        ]
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        requests = prepare(Path(folder))
        rows = with_a_swap(Path(folder), requests) + with_a_kill(Path(folder), requests[:4000])
    publish("performance.md", "soak", [f"{REQUESTS:,} requests on {CONNECTIONS} connections", "Result"], rows)
