"""A version on disk: its manifest, and the checks that it is whole."""

import hashlib
import json
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from casewise_index.calibration import Calibration
from casewise_index.cells import name_key
from casewise_index.errors import BundleError
from casewise_index.gallery import Selection
from casewise_index.targets import restore_explanation, restore_label
from casewise_index.vote import Voter
from casewise_models.files import file_digest
from casewise_models.inputs.base import InputSpec

FORMAT = 1
MANIFEST = "manifest.json"
NETWORK, BACKBONE, REPORT = "network.onnx", "backbone.onnx", "report.html"
FOLDERS = {"train": "cases", "validation": "calibration", "test": "test"}


class Manifest(BaseModel):
    format: int = FORMAT
    name: str
    version: str = ""
    created: str = ""
    origin: str = "training"  # or the edit that made it from another version
    recipe: dict[str, Any]
    libraries: dict[str, str]

    input_kind: str
    input_state: dict[str, Any]
    feature_names: list[str]
    probes: list[dict[str, Any]]  # synthetic inputs, and the embeddings that they must still give
    label: dict[str, Any]
    explanation: dict[str, Any] | None
    vote: dict[str, Any]
    mix: dict[str, float]
    data_warnings: list[dict[str, str]]
    merged: list[list[int]]  # hashed ids: of a replicate, and of the case that it went into

    # These follow from the cases, so every edit makes them afresh.
    counts: dict[str, int] = {}
    index: dict[str, Any] = {}
    calibration: dict[str, Any] = {}
    gallery: list[dict[str, Any]] = []
    scores: dict[str, Any] | None = None
    warnings: list[dict[str, str]] = []
    checksums: dict[str, str] = {}

    @property
    def id_column(self) -> str:
        return name_key(self.recipe.get("data", {}).get("id", ""))

    def input_spec(self, folder: Path) -> InputSpec:
        backbone = folder / BACKBONE
        return InputSpec(self.input_kind, self.input_state, backbone if BACKBONE in self.checksums else None)

    def voter(self) -> Voter:
        return Voter(restore_label(self.label), restore_explanation(self.explanation), **self.vote)

    def calibrated(self) -> Calibration:
        return Calibration.restore(self.calibration)

    def selections(self) -> list[Selection]:
        return [Selection(**selection) for selection in self.gallery]


def voter_state(voter: Voter) -> dict[str, Any]:
    """The manifest's fields for a voter."""
    vote = {key: value for key, value in asdict(voter).items() if key not in {"label", "explanation"}}
    return {"label": voter.label.state(), "explanation": voter.explanation and voter.explanation.state(), "vote": vote}


def library_versions(*names: str) -> dict[str, str]:
    versions = {}
    for name in names:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:  # installed under another name, as conda does
            versions[name] = "unknown"
    return versions


def _digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def seal(folder: Path, manifest: Manifest) -> None:
    """Write the manifest, with a checksum of every file and of itself."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    manifest.checksums = {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
    fields = manifest.model_dump(mode="json")
    (folder / MANIFEST).write_text(json.dumps(fields | {"checksum": _digest(fields)}, indent=1))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise BundleError(
                f"{path} has format {fields['format']}, and this Casewise reads up to {FORMAT}. Upgrade Casewise."
            )
        if fields.pop("checksum") != _digest(fields):
            raise BundleError(f"{path} has changed since it was published.")
        return Manifest.model_validate(fields)
    except OSError as error:
        raise BundleError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, ValidationError):
        raise BundleError(f"{path} is damaged.") from None


def verified_manifest(folder: Path) -> Manifest:
    manifest = read_manifest(folder)
    for name, expected in manifest.checksums.items():
        try:
            if file_digest(folder / name) != expected:
                raise BundleError(f"{folder / name} is truncated or has changed since it was published.")
        except OSError as error:
            raise BundleError(f"{folder / name} cannot be read: {error.strerror}.") from None
    return manifest
