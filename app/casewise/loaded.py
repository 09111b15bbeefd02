"""A version that has been checked and opened."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from casewise.bundle import FOLDERS, MANIFEST, NETWORK, Manifest, library_versions, verified_manifest
from casewise.store import Shelf
from casewise_index.arrays import Array
from casewise_index.calibration import Calibration
from casewise_index.cases import Cases
from casewise_index.errors import BundleError, InputError, NotFoundError, quoted
from casewise_index.evidence import Evidence
from casewise_index.search import open_index
from casewise_models.inputs.base import Input, Limits, Media
from casewise_models.runner import Runner

PROBE_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Loaded:
    name: str
    version: str
    folder: Path
    manifest: Manifest
    reader: Input
    network: Runner
    evidence: Evidence
    calibration: Calibration
    written: int  # when its manifest was

    @classmethod
    def from_shelf(cls, shelf: Shelf, version: str | None, limits: Limits, threads: int) -> "Loaded":
        """The current version, or the one given. One that holds a removed case is refused."""
        folder = shelf.version_folder(version)
        loaded = cls.open(folder, limits, threads, shelf.name, folder.name)
        if shelf.holds(folder.name, shelf.removals()):
            raise NotFoundError(
                f"Version {folder.name} of {shelf.name} holds a case that was removed, so it is withdrawn. "
                "casewise promote publishes a copy without that case.",
                "version_withdrawn",
            )
        return loaded

    @classmethod
    def open(cls, folder: Path, limits: Limits, threads: int, name: str = "", version: str = "") -> "Loaded":
        manifest = verified_manifest(folder)
        cases = Cases.open(folder / FOLDERS["train"])
        loaded = cls(
            name or manifest.name,
            version or manifest.version,
            folder,
            manifest,
            manifest.input_spec(folder).open(Limits(), threads),
            Runner(folder / NETWORK),
            Evidence(cases, open_index(folder, cases, manifest.index), manifest.voter()),
            manifest.calibrated(),
            (folder / MANIFEST).stat().st_mtime_ns,
        )
        loaded._check_probes()
        loaded.reader.limits = limits  # only now, since tight limits might refuse a probe
        return loaded

    def _check_probes(self) -> None:
        def moved(probe: dict[str, Any]) -> bool:
            try:
                embedding = self.embed(self.reader.features(self.reader.read(probe["input"])))[0]
            except InputError:
                return True
            return not np.linalg.norm(embedding - probe["embedding"]) <= PROBE_TOLERANCE

        if self.reader.feature_names != self.manifest.feature_names or any(map(moved, self.manifest.probes)):
            now = library_versions(*self.reader.libraries, "onnxruntime", "casewise")
            suspects = [name for name in now if now[name] != self.manifest.libraries[name]] or list(now)
            pins = " ".join(f"{name}=={self.manifest.libraries[name]}" for name in suspects)
            raise BundleError(
                f"{self.folder} would answer wrongly here: its probe inputs do not give the embeddings that they gave "
                f"in training. Install {pins}, or train the model again.",
                "library_mismatch",
            )

    def is_on_disk(self) -> bool:
        """False once the version is deleted, or another has taken its number."""
        try:
            return (self.folder / MANIFEST).stat().st_mtime_ns == self.written
        except OSError:
            return False

    @property
    def notice(self) -> str | None:
        return self.manifest.recipe.get("notice")

    def embed(self, features: Array) -> tuple[Array, Array]:
        """The embedding and the plain input. Each query runs alone, so no answer depends on its batch."""
        embedding, plain = self.network(features[None])
        return embedding[0], plain[0]

    def row_of(self, case_id: str) -> int:
        if (row := self.evidence.cases.find(case_id)) is None:
            raise NotFoundError(f"The model has no case {quoted(case_id)}.", "case_not_found")
        return row

    def case_picture(self, case_id: str) -> Media:
        row, cases = self.row_of(case_id), self.evidence.cases
        if (media := self.reader.case_picture(cases.record(row)["input"], cases.pictures[row])) is None:
            raise NotFoundError("This model keeps no pictures of its cases.", "no_pictures")
        return media

    def describe(self) -> dict[str, Any]:
        manifest, voter = self.manifest, self.evidence.voter
        return {
            "name": self.name,
            "version": self.version,
            "created": manifest.created,
            "notice": self.notice,
            "input": self.reader.describe(),
            "label": voter.label.describe(),
            "explanation": voter.explanation and voter.explanation.describe(),
            "scopes": [selection["scope"] for selection in manifest.gallery[1:]],
            "method": manifest.recipe.get("training", {}).get("method", "auto"),
            "k": voter.k,
            "kernel_width": voter.width,
            "coverage": self.calibration.level,
            "counts": manifest.counts,
            "scores": manifest.scores,
            "warnings": manifest.data_warnings + manifest.warnings,
        }
