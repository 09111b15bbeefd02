"""Pictures: decoded to a square of pixels, which a backbone network turns into features."""

from __future__ import annotations

import base64
import binascii
import hashlib
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import Field, model_validator

from casewise_index.arrays import Array, sample_rows
from casewise_index.errors import InputError, quoted
from casewise_models.inputs.base import Block, Input, InputOptions, InputSpec, Limits, Media, Reading, Source
from casewise_models.inputs.decoding import decode
from casewise_models.runner import Runner

if TYPE_CHECKING:
    from casewise_models.lesson import Lesson

SCRATCH = "scratch"
QUANTIZATION_SAMPLES = 32
THUMBNAIL_SIDE = 256
LARGEST_FILE = 512 * 2**20
_TO_PLAIN_BASE64 = str.maketrans("-_", "+/", " \t\r\n")


class ImageOptions(InputOptions):
    columns: list[str] = Field(min_length=1, max_length=1)
    backbone: str = "facebook/dinov2-small"
    size: int | None = Field(None, ge=8, le=1024)
    views: Literal[1, 2, 4] = 1
    upright: bool = True
    thumbnails: bool = True
    fine_tune: bool = False
    epochs: int = Field(10, ge=1)
    learning_rate: float | None = Field(None, gt=0)
    frozen_share: float = Field(0.25, ge=0, lt=1)
    quantize: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.backbone == SCRATCH:
            if "fine_tune" in self.model_fields_set and not self.fine_tune:
                raise ValueError("a network from scratch has to be trained, so fine_tune cannot be false")
            self.fine_tune = True
        if not self.fine_tune and (unused := self.model_fields_set & {"epochs", "learning_rate", "frozen_share"}):
            raise ValueError(f"{', '.join(sorted(unused))} would do nothing without fine_tune = true")
        self.size = self.size or (64 if self.backbone == SCRATCH else 224)
        return self

    def resolved(self, folder: Path) -> ImageOptions:
        local = folder / Path(self.backbone).expanduser()
        if self.backbone == SCRATCH or not local.is_dir():
            return self
        return self.model_copy(update={"backbone": str(local.resolve())})


class ImageInput(Input):
    Options = ImageOptions
    libraries = ("pillow",)
    heavy = True

    def __init__(self, spec: InputSpec, limits: Limits, threads: int) -> None:
        super().__init__(spec, limits, threads)
        self._size: int = spec.state["size"]
        self._backbone = Runner(spec.backbone, threads) if spec.backbone else None

    def fit(self, values: Sequence[Any], keys: Sequence[str], lesson: Lesson, cache: Path) -> InputSpec:
        from casewise_models.processes import run_training

        if self.learns_from_labels:
            graph, width = run_training("finetune.fine_tuned", self.spec, values, keys, lesson, cache)
        else:
            graph, width = run_training("backbones.frozen", self.spec.state, cache)
        if self.spec.state["quantize"]:
            rows = sample_rows(len(values), QUANTIZATION_SAMPLES).tolist()
            graph = run_training(
                "quantization.quantized", graph, np.array([self.pixels(self.read(values[row])) for row in rows])
            )
        name = Path(self.spec.state["backbone"])
        return InputSpec(
            self.spec.kind,
            self.spec.state | {"width": width, "backbone": name.name if name.is_absolute() else str(name)},
            graph,
        )

    @property
    def learns_from_labels(self) -> bool:
        return self.spec.state["fine_tune"]

    def from_cells(self, cells: Sequence[str], source: Source) -> Path:
        if not (text := cells[0].strip()):
            raise InputError("The cell names no picture.", "missing_picture")
        return source.folder / text.replace("\\", "/")

    def from_argument(self, text: str) -> Path:
        return Path(text)

    def from_wire(self, item: Any) -> Any:
        return item.decode() if isinstance(item, bytes) and item.isascii() else item

    def digest(self, value: Any) -> str:
        return hashlib.sha256(_file_bytes(value)).hexdigest()

    def reading_settings(self) -> Any:
        return self._decoded_side, self.has_pictures

    @property
    def _decoded_side(self) -> int:
        return max(self._size * 3 // 2, THUMBNAIL_SIDE * 3 // 4)

    def read(self, value: Any) -> Reading:
        decoded = decode(_file_bytes(value), self._decoded_side, self.limits)
        shown = {"format": decoded.format, "width": decoded.size[0], "height": decoded.size[1]}
        key = hashlib.sha256(decoded.picture.tobytes()).hexdigest()[:32]
        return Reading(decoded.picture, shown, key, decoded.warnings)

    def pixels(self, reading: Reading) -> Array:
        # The whole picture is squeezed, never cropped: what matters may lie at its edge.
        return np.asarray(reading.content.resize((self._size, self._size), Image.Resampling.BICUBIC))

    def features(self, reading: Reading) -> Array:
        assert self._backbone, "fit() provides the backbone"
        return self._backbone(self.pixels(reading)[None])[0][0]

    @property
    def blocks(self) -> list[Block]:
        return [Block(self.spec.state["width"], "activations")]

    @property
    def feature_names(self) -> list[str]:
        return [f"backbone_{column}" for column in range(self.spec.state["width"])]

    def probes(self) -> list[str]:
        y, x = np.mgrid[0:1:240j, 0:1:320j]
        waves = np.stack([np.sin(9 * x + 3 * y), np.cos(14 * x * y), np.sin(6 * y)], axis=-1)
        small = Image.fromarray((127 + 120 * waves).astype(np.uint8))
        pictures = ((small.resize((40, 30)), "PNG"), (small.resize((960, 720)), "JPEG"))
        return [base64.b64encode(_encoded(picture, name, quality=20)).decode() for picture, name in pictures]

    @property
    def has_pictures(self) -> bool:
        return self.spec.state["thumbnails"]

    def stored_picture(self, reading: Reading) -> bytes | None:
        return self.depict(reading).content if self.has_pictures else None

    def case_picture(self, shown: Mapping[str, Any], stored: bytes | None) -> Media | None:
        return Media(stored, "image/jpeg") if stored else None

    def depict(self, reading: Reading) -> Media:
        thumbnail = reading.content.copy()
        thumbnail.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        return Media(_encoded(thumbnail, "JPEG", quality=85), "image/jpeg")


def _encoded(picture: Image.Image, name: str, quality: int) -> bytes:
    file = io.BytesIO()
    picture.save(file, name, quality=quality)
    return file.getvalue()


def _file_bytes(value: Any) -> bytes:
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    # Only a Path is opened. No request can carry one, so a client can never name a file.
    if isinstance(value, Path):
        try:
            if value.stat().st_size > LARGEST_FILE:
                raise InputError(f"{quoted(value, 200)} is over {LARGEST_FILE // 2**20} MB.", "too_large")
            return value.read_bytes()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise InputError(
                f"The picture {quoted(value, 200)} cannot be opened: {reason}.", "missing_picture"
            ) from None
    if not isinstance(value, str):
        raise InputError("This model takes a picture: its bytes, base64 or a data URL.", "invalid_picture")
    text = re.sub(r"\Adata:[^,]{0,200};base64,", "", value.lstrip(), flags=re.I).translate(_TO_PLAIN_BASE64)
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except (binascii.Error, ValueError):
        raise InputError(
            "The text is neither base64 nor a data URL. Send the picture itself: URLs and paths are never opened.",
            "invalid_picture",
        ) from None
