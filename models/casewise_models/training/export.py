"""Exports a torch module to one self-contained ONNX graph."""

import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch

from casewise_index.errors import CasewiseError
from casewise_models.runner import Runner

TOLERANCE = 1e-3


def to_onnx(
    module: torch.nn.Module,
    example: torch.Tensor,
    outputs: list[str],
    *,
    any_batch: bool,
    trees: dict[str, Any] | None = None,
) -> bytes:
    """The graph, checked against torch on the example. `trees` are the attributes of its tree ensemble."""
    module = module.cpu().eval()
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        shapes = ({0: torch.export.Dim("batch")},) if any_batch else None
        program = torch.onnx.export(
            module, (example,), input_names=["input"], output_names=outputs, dynamic_shapes=shapes, verbose=False
        )
        expected = module(example)
    assert program is not None
    model = program.model_proto
    # The exporter notes stack traces, with this machine's paths, on every node.
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
        del part.metadata_props[:]
    for node in model.graph.node:
        if trees and node.op_type == "TreeEnsembleRegressor":
            node.attribute.extend(onnx.helper.make_attribute(name, value) for name, value in trees.items())
    graph: bytes = model.SerializeToString()
    wanted = expected if isinstance(expected, tuple) else (expected,)
    for ours, theirs in zip(Runner(graph)(example.numpy()), wanted, strict=True):
        if not np.isfinite(ours).all():
            raise CasewiseError("Training diverged. Lower the learning rate in the recipe.", "diverged")
        if not np.allclose(ours, theirs.numpy(), atol=TOLERANCE, rtol=TOLERANCE):
            raise CasewiseError("The exported network does not agree with the trained one.", "export_failed")
    return graph
