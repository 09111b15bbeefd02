"""The one class that answers, for HTTP, the command line and Python alike."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from numbers import Integral
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import quote

import orjson

from casewise.answers import Answer, Case, Failure, Gallery, ModelInfo
from casewise.bundle import MANIFEST
from casewise.loaded import Loaded
from casewise.store import Shelf
from casewise.summary import summary_of, warnings_of
from casewise_index.arrays import Array, distances_to
from casewise_index.cells import category_key
from casewise_index.errors import InputError, NotFoundError, quoted, suggestion
from casewise_index.evidence import Hearing
from casewise_index.gallery import merged
from casewise_models.inputs.base import Limits
from casewise_models.machine import cpu_quota
from casewise_models.settings import MOST_NEIGHBOURS

NEAREST_OF_GALLERY = 3
RECORDS_KEPT = 2048
Json = dict[str, Any]


class Explainer:
    """Answers from one version of one model. It is safe to share between threads."""

    def __init__(self, loaded: Loaded) -> None:
        """Use `Explainer.load`."""
        self._loaded = loaded
        self._ref = {"name": loaded.name, "version": loaded.version}
        self._record = _open_records(loaded)
        self._selections = loaded.manifest.selections()
        prototypes, criticisms = merged(self._selections)
        self._prototypes = [(row, {"scope": scope}) for row, scope in prototypes.items()]
        self._criticisms = [(row, {"scope": scope, "witness": witness}) for row, (scope, witness) in criticisms.items()]
        self._gallery_embeddings = loaded.evidence.cases.embeddings[[*prototypes, *criticisms]]

    @classmethod
    def load(cls, path: str | PathLike[str], version: str | int | None = None) -> "Explainer":
        """Open a model's folder in a store, at its current version or the one given; or one version's own folder."""
        folder = Path(path).resolve()
        if not folder.is_dir():
            raise NotFoundError(f"There is no model at {path}.", "model_not_found")
        if version is None and (folder / MANIFEST).exists():
            if not Shelf(folder.parent).removals():
                return cls(Loaded.open(folder, Limits(), cpu_quota()))
            folder, version = folder.parent, folder.name  # it may have been withdrawn
        return cls(Loaded.from_shelf(Shelf(folder), None if version is None else str(version), Limits(), cpu_quota()))

    @property
    def info(self) -> ModelInfo:
        return ModelInfo.model_validate(self._loaded.describe())

    def explain(self, input: Any, k: int | None = None) -> Answer:
        """`input` is a SMILES, InChI or molblock; a picture as bytes, base64 or a `Path`; or a dict of features."""
        return Answer.model_validate_json(self._encoded(input, k)[0])

    def explain_batch(self, inputs: Iterable[Any], k: int | None = None) -> list[Answer | Failure]:
        """In order, each as if sent alone. A refused input is a `Failure` in its slot."""
        if isinstance(inputs, str | bytes | dict):
            raise InputError("explain_batch takes a list of inputs.")
        _check_k(k)
        results: list[Answer | Failure] = []
        for item in inputs:
            try:
                results.append(self.explain(item, k))
            except InputError as error:
                results.append(Failure.model_validate({"error": error.notice()}))
        return results

    def explain_json(self, input: Any, k: int | None = None) -> Json:
        """The answer as plain dicts and lists, exactly as the service sends it."""
        return orjson.loads(self._encoded(input, k)[0])

    def _encoded(self, input: Any, k: int | None) -> tuple[bytes, bool]:
        """The answer as JSON, and whether the input is unfamiliar. The service sends these bytes as they are."""
        _check_k(k)
        loaded = self._loaded
        reader, evidence, voter = loaded.reader, loaded.evidence, loaded.evidence.voter
        reading = reader.read(input)
        features = reader.features(reading)
        embedding, plain = loaded.embed(features)
        hearing = evidence.hear(embedding, plain, k or voter.k)

        neighbours = self._neighbours(hearing, features)
        prediction = self._prediction(hearing.ballot.label[0], calibrated=len(neighbours) == voter.k)
        explanation = None
        if voter.explanation and hearing.ballot.explanation_weights.any():
            explanation = voter.explanation.decide(hearing.ballot.explanation[0])
        familiarity = loaded.calibration.familiarity
        trust = familiarity.judge(hearing.remote) if familiarity else None
        summary = summary_of(voter, prediction, explanation, trust, len(neighbours))
        apart = distances_to(embedding, self._gallery_embeddings)
        contrast = evidence.contrast(embedding, hearing)
        answer = {
            "model": self._ref,
            "input": reading.shown,
            "prediction": prediction,
            "explanation": explanation and explanation | {"summary": summary},
            "summary": summary,
            "neighbors": neighbours,
            "prototypes": self._nearest(self._prototypes, apart[: len(self._prototypes)]),
            "criticisms": self._nearest(self._criticisms, apart[len(self._prototypes) :]),
            "contrast": self._case(int(contrast.rows[0]), {"distance": float(contrast.distances[0])})
            if len(contrast.rows)
            else None,
            "trust": trust,
            "warnings": reading.warnings + warnings_of(loaded, prediction, trust, k, len(neighbours)),
        }
        return orjson.dumps(answer), trust is not None and not trust["familiar"]

    def prototypes(self, label: str | None = None) -> Gallery:
        """All prototypes and criticisms, or those chosen within one class (low, middle or high for a number)."""
        prototypes, criticisms = self._prototypes, self._criticisms
        if label is not None:
            scopes = {category_key(each.scope): each for each in self._selections if each.scope is not None}
            if (chosen := scopes.get(category_key(label))) is None:
                known = [each.scope or "" for each in scopes.values()]
                raise NotFoundError(
                    f"No case has the label {quoted(label)}. {suggestion(label, known)}", "label_not_found"
                )
            label = chosen.scope
            prototypes = [(row, {"scope": label}) for row in chosen.prototypes]
            criticisms = [
                (row, {"scope": label, "witness": w}) for row, w in zip(chosen.criticisms, chosen.witness, strict=True)
            ]
        gallery = {
            "prototypes": [self._case(row, extra) for row, extra in prototypes],
            "criticisms": [self._case(row, extra) for row, extra in criticisms],
        }
        return Gallery.model_validate_json(orjson.dumps({"model": self._ref, "label": label} | gallery))

    def case(self, id: str) -> Case:
        """A training case. Calibration and test cases are never served."""
        return Case.model_validate_json(self._record(self._loaded.row_of(id)) + b"}")

    def _case(self, row: int, extra: Json) -> orjson.Fragment:
        """Cases are stored as JSON, and go into an answer without being parsed."""
        return orjson.Fragment(b"%b,%b" % (self._record(row), orjson.dumps(extra)[1:]))

    def _neighbours(self, hearing: Hearing, features: Array) -> list[orjson.Fragment]:
        weights, shares = hearing.ballot.weights[0].tolist(), hearing.ballot.explanation_weights[0].tolist()
        rows = hearing.found.rows[: len(weights)]
        extras = [
            {"distance": distance, "weight": weight, "explanation_weight": share}
            for distance, weight, share in zip(hearing.found.distances.tolist(), weights, shares, strict=False)
        ]
        similarities = self._loaded.reader.similarities(features, self._loaded.evidence.cases.signatures[rows])
        for extra, similarity in zip(extras, similarities or (), strict=False):
            extra["similarity"] = similarity
        return list(map(self._case, rows.tolist(), extras))

    def _prediction(self, voted: Array, *, calibrated: bool) -> Json:
        label, calibration = self._loaded.evidence.voter.label, self._loaded.calibration
        bounds = calibration.bounds if calibrated else None
        prediction = (
            label.decide(voted) | label.uncertainty(voted, bounds) | {"coverage": calibration.level if bounds else None}
        )
        if calibration.screening:
            prediction["screening"] = calibration.screening.judge(voted) if calibrated else None
        return prediction

    def _nearest(self, members: list[tuple[int, Any]], distances: Array) -> list[orjson.Fragment]:
        nearest = sorted(zip(distances.tolist(), members, strict=True), key=itemgetter(0))[:NEAREST_OF_GALLERY]
        return [self._case(row, extra | {"distance": distance}) for distance, (row, extra) in nearest]


def _open_records(loaded: Loaded) -> Callable[[int], bytes]:
    """Gives a row's JSON object with its picture's URL, less the closing brace."""
    cases = loaded.evidence.cases
    if not loaded.reader.has_pictures:
        return lambda row: cases.records[row][:-2] + b',"picture":null'
    url = f"/v1/models/{loaded.name}/case/picture?version={loaded.version}&id="

    @lru_cache(RECORDS_KEPT)
    def with_picture(row: int) -> bytes:
        return cases.records[row][:-2] + b',"picture":' + orjson.dumps(url + quote(cases.record(row)["id"], safe=""))

    return with_picture


def _check_k(k: object) -> None:
    if k is not None and (isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= int(k) <= MOST_NEIGHBOURS):
        raise InputError(f"k must be a whole number from 1 to {MOST_NEIGHBOURS}.", "invalid_k")
