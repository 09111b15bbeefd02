"""Whether the melanoma backbone survives static int8 quantisation, judged on the validation rows."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import TABLES, publish, read_rows, trained
from casewise import Explainer
from casewise_models.runner import Runner
from casewise_models.training.quantization import quantized

if __name__ == "__main__":
    loaded, table = Explainer.load(trained("melanoma"))._loaded, read_rows(TABLES["melanoma"])
    held_out, some = [row for row in table if row["split"] == "validation"], table[:2000:60]
    queries, samples = (
        [loaded.reader.pixels(loaded.reader.read(row["image"]))[None] for row in rows] for rows in (held_out, some)
    )
    names, truth, rows = loaded.evidence.voter.label.names, np.array([row["diagnosis"] for row in held_out]), []
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(shutil.copy(loaded.folder / "backbone.onnx", folder))
        graphs = {"float32": plain, "int8": quantized(plain, np.vstack(samples))}
        for title, graph in graphs.items():
            backbone, began = Runner(graph), time.process_time()
            features = np.vstack([backbone(pixels)[0] for pixels in queries])
            milliseconds = 1000 * (time.process_time() - began) / len(queries)
            (votes, _), _ = loaded.evidence.hear_all(*loaded.network(features))
            scores = (
                (np.array(names)[votes.argmax(1)] == truth).mean(),
                roc_auc_score(truth == "melanoma", votes[:, names.index("melanoma")]),
            )
            rows.append([title, f"{milliseconds:.0f}", *(f"{score:.3f}" for score in scores)])
    publish("performance.md", "quantisation", ["Backbone", "CPU ms a picture", "Accuracy", "Melanoma AUC"], rows)
