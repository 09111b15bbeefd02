"""Reads the pixels of a DICOM file as a viewer would show them, and nothing else of it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pydicom
from PIL import Image
from pydicom.encaps import get_frame
from pydicom.filereader import read_dataset
from pydicom.multival import MultiValue
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.uid import DeflatedExplicitVRLittleEndian, JPEG2000TransferSyntaxes, JPEGTransferSyntaxes

from casewise_index.errors import InputError
from casewise_models.inputs.base import Limits
from casewise_models.inputs.decoding import check_size, several_frames, to_bytes

BYTES_PER_PIXEL = 40  # pydicom converts colours and applies tables in floating point
_PREAMBLE = 132
_JPEG_KINDS = {*JPEGTransferSyntaxes, *JPEG2000TransferSyntaxes}

# pydicom would otherwise log the tags that it finds odd, which may name a patient.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.logger.disabled = True


@contextmanager
def read_dicom(data: bytes, limits: Limits) -> Iterator[Image.Image]:
    """The picture, with its memory held in the budget until the caller has shrunk it."""
    header = io.BytesIO(data)
    header.seek(_PREAMBLE)
    meta = read_dataset(header, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        # Its size can only be learnt by inflating all of it.
        raise InputError("Deflated DICOM is not read. Export the file uncompressed or as JPEG.", "invalid_picture")
    dataset = pydicom.dcmread(io.BytesIO(data))
    if "PixelData" not in dataset:
        raise InputError("The DICOM file holds no picture.", "invalid_picture")
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise several_frames()
    check_size(dataset.Columns, dataset.Rows, limits)
    if dataset.file_meta.TransferSyntaxUID in _JPEG_KINDS:
        with Image.open(io.BytesIO(get_frame(dataset.PixelData, 0)), formats=["JPEG", "JPEG2000"]) as frame:
            if frame.size != (dataset.Columns, dataset.Rows):
                raise InputError("The DICOM file's picture is not the size that it declares.", "invalid_picture")
    with limits.memory.hold(dataset.Columns * dataset.Rows * BYTES_PER_PIXEL):
        yield Image.fromarray(_displayed(dataset)).convert("RGB")


def _displayed(dataset: pydicom.Dataset) -> np.ndarray:
    values = dataset.pixel_array  # YBR arrives as RGB
    colours = dataset.PhotometricInterpretation
    low, high = 0.0, 2.0**dataset.BitsStored - 1
    if colours == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)[..., :3]
        high = float(np.iinfo(values.dtype).max)
    elif colours.startswith("MONOCHROME"):
        if values.ndim > 2:
            raise several_frames()
        if dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
            values = apply_modality_lut(values, dataset)
            centre, width = (
                float(value[0] if isinstance(value, MultiValue) else value)
                for value in (dataset.WindowCenter, dataset.WindowWidth)
            )
            low, high = centre - width / 2, centre + width / 2 - 1
        elif dataset.PixelRepresentation:
            low, high = float(values.min()), float(values.max())
    shown = to_bytes(values, low, high)
    return 255 - shown if colours == "MONOCHROME1" else shown  # there, 0 is white
