"""Whether the melanoma backbone survives static int8 quantisation, judged on the validation rows."""

import tempfile
import time
from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from sklearn.metrics import roc_auc_score

from benchmarks.common import TABLES, publish, read_rows, trained
from casewise import Explainer
from casewise_models.runner import Runner


class Samples(CalibrationDataReader):
    def __init__(self, pictures):
        self.remaining = iter(pictures)

    def get_next(self):
        return next(({"input": pixels} for pixels in self.remaining), None)


if __name__ == "__main__":
    loaded, table = Explainer.load(trained("melanoma"))._loaded, read_rows(TABLES["melanoma"])
    held_out, some = [row for row in table if row["split"] == "validation"], table[:2000:60]
    queries, samples = (
        [loaded.reader.pixels(loaded.reader.read(row["image"]))[None] for row in rows] for rows in (held_out, some)
    )
    names, truth, rows = loaded.evidence.voter.label.names, np.array([row["diagnosis"] for row in held_out]), []
    with tempfile.TemporaryDirectory() as folder:
        graphs = {"float32": loaded.folder / "backbone.onnx", "int8": Path(folder, "int8.onnx")}
        quantize_static(
            *graphs.values(),
            Samples(samples),
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            activation_type=QuantType.QUInt8,
            quant_format=QuantFormat.QOperator,
            reduce_range=True,
            extra_options={"MatMulConstBOnly": True},
        )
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
