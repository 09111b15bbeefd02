"""Networks that turn pixels into features: pretrained ones, and a small one to train from scratch."""

import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from casewise_index.errors import DataError, quoted
from casewise_models.files import fingerprint, write_whole
from casewise_models.inputs.image import SCRATCH
from casewise_models.progress import say
from casewise_models.runner import Runner
from casewise_models.training.export import to_onnx

_FILES = ("config.json", "model.safetensors", "preprocessor_config.json")


class Backbone(nn.Module):
    """Takes (batch, height, width, 3) pixels from 0 to 255, and applies the network's own normalisation."""

    mean: Tensor
    std: Tensor

    def __init__(self, body: nn.Module, pool: Callable[[Any, Tensor], Tensor], mean: Any, std: Any) -> None:
        super().__init__()
        self.body, self._pool = body, pool
        self.register_buffer("mean", 255 * torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("std", 255 * torch.tensor(std, dtype=torch.float32))

    def forward(self, pixels: Tensor) -> Tensor:
        return self._pool(self.body, ((pixels.float() - self.mean) / self.std).permute(0, 3, 1, 2))


class Views(nn.Module):
    """Averages a backbone's features over mirrored copies of the picture."""

    def __init__(self, backbone: Backbone, count: int, upright: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.flips = [[], [2] if upright else [1, 2], [1], [1, 2] if upright else [2]][:count]

    def forward(self, pixels: Tensor) -> Tensor:
        copies = torch.cat([pixels.float().flip(axes) if axes else pixels.float() for axes in self.flips])
        return self.backbone(copies).unflatten(0, (len(self.flips), -1)).mean(0)


def frozen(options: dict[str, Any], cache: Path) -> tuple[Path, int]:
    """The pretrained backbone as an ONNX file in the cache, and the number of its features."""
    settings = [options[key] for key in ("size", "views", "upright")]
    path = cache / f"backbone-{fingerprint(weights_identity(options['backbone']), settings)}.onnx"
    if not path.exists():
        export_backbone(load_backbone(options), options, path)
    return path, feature_count(path, options)


def export_backbone(backbone: Backbone, options: dict[str, Any], path: Path) -> None:
    say("Exporting the backbone to ONNX")
    views = Views(backbone, options["views"], options["upright"])
    write_whole(path, to_onnx(views, _example(options), ["features"], any_batch=False))


def feature_count(path: Path, options: dict[str, Any]) -> int:
    return Runner(path)(_example(options).numpy())[0].shape[1]


def _example(options: dict[str, Any]) -> Tensor:
    shape = (1, options["size"], options["size"], 3)
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def weights_identity(name: str) -> Any:
    """Changes when the files behind a backbone's name do."""
    if name == SCRATCH:
        return name
    files = [file for pattern in _FILES for file in _folder(name).glob(pattern)]
    return [(file.resolve().name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def load_backbone(options: dict[str, Any]) -> Backbone:
    name = options["backbone"]
    if name == SCRATCH:
        return Backbone(_small_network(), lambda body, pixels: body(pixels), [0.5] * 3, [0.25] * 3)

    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = _folder(name)
    try:
        processing = json.loads((folder / "preprocessor_config.json").read_text())
        body, report = transformers.AutoModel.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
        if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
            raise ValueError(f"its weights lack {missing[0]}")
        normalised = processing.get("do_normalize", True)
        mean, std = (processing["image_mean"], processing["image_std"]) if normalised else (0.0, 1.0)
        backbone = Backbone(body, _pool_pretrained, mean, std).eval()
        with torch.no_grad():
            backbone(_example(options))
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise DataError(
            f"The backbone {quoted(name, 200)} cannot be used: {str(error).partition(chr(10))[0]} "
            "It needs config.json, preprocessor_config.json and model.safetensors of a vision model that "
            f"transformers knows without remote code, and must take pictures of size {options['size']}."
        ) from None
    return backbone


@functools.cache
def _folder(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        files = [Path(hf_hub_download(name, file)) for file in _FILES]
    except Exception as error:  # the hub's client raises its own errors and its HTTP library's
        raise DataError(
            f"The backbone {quoted(name, 200)} is not a folder, and Hugging Face did not provide its "
            f"{', '.join(_FILES)} "
            f'({type(error).__name__}). Check the name, give a local folder, or use backbone = "{SCRATCH}".'
        ) from None
    return files[0].parent


def _pool_pretrained(body: Any, pixels: Tensor) -> Tensor:
    output = body(pixel_values=pixels, output_hidden_states=True)
    last = output.last_hidden_state
    if last.ndim == 3:  # a transformer: its class token, and the mean of its patches
        return torch.cat([last[:, 0], last[:, 1:].mean(1)], dim=1)
    # A convolutional network: the stage before the last keeps the textures that the last one drops.
    return torch.cat([last.mean((2, 3)), output.hidden_states[-2].mean((2, 3))], dim=1)


def _small_network() -> nn.Module:
    layers: list[nn.Module] = []
    for before, after, stride in ((3, 16, 1), (16, 32, 2), (32, 64, 2), (64, 64, 2)):
        layers += [nn.Conv2d(before, after, 3, stride, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten())
