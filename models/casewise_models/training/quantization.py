"""Static int8 quantisation of a backbone. Dynamic quantisation would make an answer depend on its batch."""

import logging
from pathlib import Path

from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from casewise_index.arrays import Array
from casewise_models.files import fingerprint, replacing


class _Samples(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, pictures: Array) -> None:
        self._remaining = iter(pictures)

    def get_next(self) -> dict[str, Array] | None:
        return next(({"input": pixels[None]} for pixels in self._remaining), None)


def quantized(graph: Path, pictures: Array) -> Path:
    """A copy beside the graph, with its ranges taken from these training pictures."""
    path = graph.with_name(f"{graph.stem}-int8-{fingerprint(pictures)}.onnx")
    if not path.exists():
        logging.getLogger().setLevel(logging.ERROR)  # it advises steps that these graphs do not need
        with replacing(path) as draft:
            quantize_static(
                graph,
                draft,
                _Samples(pictures),
                QuantFormat.QOperator,
                op_types_to_quantize=["MatMul", "Conv"],
                per_channel=True,
                reduce_range=True,  # or sums overflow on a CPU without VNNI
                activation_type=QuantType.QUInt8,
                extra_options={"MatMulConstBOnly": True},
            )
    return path
