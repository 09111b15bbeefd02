"""Runs an exported network."""

import os
from pathlib import Path

from casewise_index.arrays import Array

# Read at import: serving must open no connection, and write nothing.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class Runner:
    """One ONNX graph with one input. It may be called from several threads."""

    def __init__(self, graph: Path | bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Spinning threads would take the cores that other requests need.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, batch: Array) -> list[Array]:
        return self._session.run(self._outputs, {self._input: batch})
