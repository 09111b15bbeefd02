"""Throughput, start-up and memory of one worker, beside the plain stack, LitServe and an echo."""

import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import COMMAND, DATA, TABLES, publish, read_rows, trained, trained_in_int8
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

BURSTS, CONNECTIONS = 10, 16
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
    """The two originals, as many of each in every burst. Each copy has its own comment, so no two bodies are equal."""
    photos = [path.read_bytes() for path in sorted((DATA / "isic2017/full-size").glob("*.jpg"))]
    chosen = (photos[number // (BURSTS + 2) % 2] for number in range(count))
    return [photo[:2] + b"\xff\xfe\x00\x08%06d" % number + photo[2:] for number, photo in enumerate(chosen)]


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


def casewise_server(folder, scratch):
    store = Path(tempfile.mkdtemp(dir=scratch))
    shutil.copytree(folder, store / folder.name, ignore=shutil.ignore_patterns(".cache"))
    return [*COMMAND, "serve", "--store", store, "--port"], "/readyz", f"/v1/models/{folder.name}/explain"


def measure(name, scratch, bodies, others):
    """The servers take turns in short bursts, so that a slow spell of the machine falls on all of them."""
    save_plain_model(name, scratch / "plain.pt")
    commands = {"Casewise": casewise_server(trained(name), scratch)}
    commands |= {"Plain stack": ([*RIVAL, "plain", scratch / "plain.pt"], "/health", "/explain")} | others
    warm, alone, *bursts = (bodies[start :: BURSTS + 2] for start in range(BURSTS + 2))
    with ExitStack() as stack:
        servers = {
            title: stack.enter_context(started(command, ready)) for title, (command, ready, _) in commands.items()
        }

        def send(title, some, connections):
            return drive(servers[title].port, [post(commands[title][2], body) for body in some], connections)

        latency, seconds = {}, dict.fromkeys(servers, 0.0)
        for title in servers:
            send(title, warm, CONNECTIONS)
            latency[title] = statistics.median(send(title, alone, 1))
        for burst, title in product(bursts, servers):
            began = time.perf_counter()
            send(title, burst, CONNECTIONS)
            seconds[title] += time.perf_counter() - began
        rows = [
            [
                title,
                f"{sum(map(len, bursts)) / seconds[title]:,.1f}",
                f"{seconds['Plain stack'] / seconds[title]:.2f}x",
                f"{1000 * latency[title]:.1f}",
                f"{server.seconds_to_ready:.2f}",
                f"{server.megabytes():.0f}",
            ]
            for title, server in servers.items()
        ]
    header = ["Server", "Answers a second", "Against plain", "Alone, ms", "Ready, s", "Memory, MB"]
    publish("performance.md", f"serving-{name}", header, rows)


def molecules(scratch):
    others = {
        "LitServe around `Explainer`": (
            [sys.executable, "-m", "benchmarks.lit", trained("olfaction")],
            "/health",
            "/explain",
        ),
        "FastAPI echo": ([*RIVAL, "echo", "-"], "/health", "/explain"),
    }
    measure("olfaction", scratch, [{"input": smiles} for smiles in odorant_sized_molecules(2400)], others)


def pictures(scratch):
    others = {"Casewise, `quantize = true`": casewise_server(trained_in_int8(), scratch)}
    measure("melanoma", scratch, full_size_photos(336), others)


if __name__ == "__main__":
    for wanted in sys.argv[1:] or ["molecules", "pictures"]:
        with tempfile.TemporaryDirectory() as folder:
            {"molecules": molecules, "pictures": pictures}[wanted](Path(folder))
