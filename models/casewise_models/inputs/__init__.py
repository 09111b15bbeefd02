"""Input kinds. A new kind is one module, and its line in `_KINDS`."""

import importlib

from casewise_index.errors import DataError, quoted, suggestion
from casewise_models.inputs.base import Input

# Imported on first use, so that a molecule server never loads Pillow, nor a picture server RDKit.
_KINDS = {"molecule": "MoleculeInput", "image": "ImageInput", "features": "FeaturesInput"}


def input_kind(kind: str) -> type[Input]:
    if kind not in _KINDS:
        raise DataError(f"{quoted(kind)} is not a kind of input. {suggestion(kind, _KINDS)}")
    return getattr(importlib.import_module(f"{__name__}.{kind}"), _KINDS[kind])
