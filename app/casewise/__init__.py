"""Predictions with the reason a person would give and the past cases that produced both."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from casewise.answers import Answer, Failure
    from casewise.client import AsyncClient, Client, ServiceError
    from casewise.explainer import Explainer
    from casewise_index.errors import BundleError, CasewiseError, DataError, InputError, NotFoundError
    from casewise_index.mmd import mmd_critic

__all__ = [
    "Answer",
    "AsyncClient",
    "BundleError",
    "CasewiseError",
    "Client",
    "DataError",
    "Explainer",
    "Failure",
    "InputError",
    "NotFoundError",
    "ServiceError",
    "mmd_critic",
]

# Imported on first use, so that a program that only calls the service loads neither FAISS nor RDKit.
_HOMES = {
    "casewise.answers": ("Answer", "Failure"),
    "casewise.client": ("AsyncClient", "Client", "ServiceError"),
    "casewise.explainer": ("Explainer",),
    "casewise_index.errors": ("BundleError", "CasewiseError", "DataError", "InputError", "NotFoundError"),
    "casewise_index.mmd": ("mmd_critic",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(home), name)
    raise AttributeError(f"module 'casewise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
