"""Throughput, start-up and memory of one worker, beside the plain stack, LitServe and an echo."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import COMMAND, DATA, TABLES, publish, read_rows, trained
from benchmarks.load import drive, post, started
from benchmarks.rivals import all_descriptors, backbone_features
from casewise import InputError
from casewise.bundle import read_manifest
from casewise.store import Shelf
from casewise_index.cases import Cases
from casewise_models.inputs.base import Block, InputSpec
from casewise_models.lesson import Lesson
from casewise_models.settings import Training
from casewise_models.training.backbones import load_backbone
from casewise_models.training.fitting import train

ROUNDS, CONNECTIONS = 3, 16
RIVAL = [sys.executable, "-m", "benchmarks.rivals"]


def odorant_sized_molecules(count):
    reader, found = InputSpec("molecule", {"columns": []}).open(), {}
    for row in read_rows(DATA / "olfaction/raw/molecules.csv"):
        try:
            reading = reader.read(row["IsomericSMILES"])
        except InputError:
            continue
        if reading.content.GetNumHeavyAtoms() <= 20 and not reading.warnings:
            found[reading.key] = row["IsomericSMILES"]
    return np.random.default_rng(0).choice(list(found.values()), count, replace=False).tolist()


def full_size_photos(count):
    """The two originals, each copy with its own comment so that no two bodies are equal."""
    photos = [path.read_bytes() for path in sorted((DATA / "isic2017/full-size").glob("*.jpg"))]
    return [
        photos[number % 2][:2] + b"\xff\xfe\x00\x08%06d" % number + photos[number % 2][2:] for number in range(count)
    ]


def save_plain_model(name, path):
    """The same layers and cases in torch. It is spared the trees, which are slow outside ONNX."""
    folder = Shelf(trained(name)).version_folder()
    manifest, cases = read_manifest(folder), Cases.open(folder / "cases")
    voter, rows = manifest.voter(), np.arange(min(len(cases), 340 if manifest.input_kind == "molecule" else 100))
    records, backbone = [cases.record(row) for row in rows.tolist()], None
    if manifest.input_kind == "molecule":
        features = np.array([all_descriptors(record["input"]["canonical"]) for record in records])
        blocks = [Block(features.shape[1] - 2048, "descriptors"), Block(2048, "counts")]
    else:
        backbone, files = (
            load_backbone(manifest.input_state),
            {row["id"]: row["image"] for row in read_rows(TABLES[name])},
        )
        features = np.array(
            [
                backbone_features(backbone, manifest.input_state["size"], files[record["id"]].read_bytes())
                for record in records
            ]
        )
        blocks = [Block(features.shape[1], "activations")]
    labels, explanations = cases.labels[rows], cases.explanations[rows]
    lesson = Lesson(
        Training(epochs=20), voter.label, labels, voter.explanation, explanations, np.zeros((0, 3), int), rows % 5
    )
    network = train(features, blocks, lesson).network
    network.forest = None
    model = {
        "network": network,
        "options": backbone and manifest.input_state,
        "k": voter.k,
        "cases": records,
    }
    model |= {"embeddings": network(torch.from_numpy(features))[0].detach().numpy(), "gallery": rows[::3]}
    torch.save(model | {"labels": voter.label.dense(labels), "explanations": np.nan_to_num(explanations)}, path)


def measure(name, scratch, bodies, with_litserve):
    """Rounds take turns, so that a slow spell of the machine falls on every server."""
    store = scratch / name
    shutil.copytree(trained(name), store / name, ignore=shutil.ignore_patterns(".cache"))
    save_plain_model(name, scratch / "plain.pt")
    servers = {
        "Casewise": ([*COMMAND, "serve", "--store", store, "--port"], "/readyz", f"/v1/models/{name}/explain"),
        "Plain stack": ([*RIVAL, "plain", scratch / "plain.pt"], "/health", "/explain"),
    }
    if with_litserve:
        servers["LitServe around `Explainer`"] = (
            [sys.executable, "-m", "benchmarks.lit", store / name],
            "/health",
            "/explain",
        )
        servers["FastAPI echo"] = [*RIVAL, "echo", "-"], "/health", "/explain"
    found = {title: [] for title in servers}
    for _ in range(ROUNDS):
        for title, (command, ready, route) in servers.items():
            requests = [post(route, body) for body in bodies]
            warm, alone = len(requests) // 20, len(requests) // 8
            with started(command, ready) as server:
                drive(server.port, requests[:warm], CONNECTIONS)
                latency = statistics.median(drive(server.port, requests[warm:alone], 1))
                began = time.perf_counter()
                rate = len(drive(server.port, requests[alone:], CONNECTIONS)) / (time.perf_counter() - began)
                found[title].append((rate, latency * 1000, server.seconds_to_ready, server.megabytes()))
        print(json.dumps({title: np.round(rounds[-1], 2).tolist() for title, rounds in found.items()}), file=sys.stderr)
    medians = {title: np.median(rounds, axis=0) for title, rounds in found.items()}
    rows = [
        [
            title,
            f"{rate:,.1f}",
            f"{rate / medians['Plain stack'][0]:.2f}x",
            f"{latency:.1f}",
            f"{ready:.2f}",
            f"{memory:.0f}",
        ]
        for title, (rate, latency, ready, memory) in medians.items()
    ]
    publish(
        "performance.md",
        f"serving-{name}",
        ["Server", "Answers a second", "Against plain", "Alone, ms", "Ready, s", "Memory, MB"],
        rows,
    )


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["olfaction", "melanoma"]
    with tempfile.TemporaryDirectory() as folder:
        if "olfaction" in wanted:
            measure("olfaction", Path(folder), [{"input": smiles} for smiles in odorant_sized_molecules(1400)], True)
        if "melanoma" in wanted:
            measure("melanoma", Path(folder), full_size_photos(100), False)
