"""Makes a version out of a network and embedded cases: index, calibration, gallery, scores and report."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import orjson

from casewise.bundle import FOLDERS, REPORT, Manifest, seal, voter_state
from casewise.evaluation import outcomes_of, scores_of
from casewise.job.dataset import Dataset
from casewise.recipe import LabelSection
from casewise.report.page import render_report
from casewise.store import Removals, Shelf
from casewise_index.arrays import Array
from casewise_index.calibration import calibrate
from casewise_index.cases import Cases, hashed, write_cases
from casewise_index.errors import DataError, quoted, suggestion
from casewise_index.evidence import Evidence
from casewise_index.gallery import select
from casewise_index.search import build_index, open_index
from casewise_index.targets.base import Label
from casewise_index.vote import Voter
from casewise_models.inputs.base import Input, InputSpec
from casewise_models.progress import say
from casewise_models.runner import Runner
from casewise_models.settings import Training

Parts = Mapping[str, list[tuple[Cases, Array]]]  # for each split, some rows of some cases
_BATCH = 1024


@dataclass(frozen=True)
class _OnDemand:
    make: Callable[[int], bytes]

    def __getitem__(self, row: int) -> bytes:
        return self.make(row)


def as_cases(dataset: Dataset, features: Array, reader: Input, network: Runner) -> Cases:
    """Embeds the rows through the exported network, which is the one that serves."""
    rows, (_, label, explanation) = dataset.rows, dataset.schema
    outputs: list[Array] = []
    for start in range(0, len(rows), _BATCH):
        batch = features[start : start + _BATCH]
        results = [*network(batch), reader.signatures(batch)]
        outputs = outputs or [np.empty((len(rows), result.shape[1]), result.dtype) for result in results]
        for output, result in zip(outputs, results, strict=True):
            output[start : start + _BATCH] = result

    def record(row: int) -> bytes:
        case = {"id": rows.ids[row], "label": label.shown(rows.labels[row]), "explanation": None}
        if explanation and explanation.known(rows.explanations[row]):
            case["explanation"] = explanation.shown(rows.explanations[row])
            if blanks := explanation.blanks(rows.explanations[row]):
                case["unknown_tags"] = blanks
        case |= {"fields": rows.shown_fields[row], "input": rows.scanned[row].shown}
        return orjson.dumps(case, option=orjson.OPT_APPEND_NEWLINE)

    embeddings, plain, signatures = outputs
    names = rows.hashed_ids(), rows.hashed_groups(), hashed(rows.keys)
    pictures = _OnDemand(lambda row: dataset.pictures[int(rows.pictures[row])])
    return Cases(embeddings, plain, rows.labels, rows.explanations, signatures, *names, _OnDemand(record), pictures)


def positive_class(section: LabelSection, label: Label) -> tuple[int, float] | None:
    if section.positive is None or section.sensitivity is None:
        return None
    code = label.parse(section.positive, "")[0]
    if np.isnan(code):
        raise DataError(
            f"The positive class {quoted(section.positive)} is not in the table. "
            f"{suggestion(section.positive, label.names)}"
        )
    return int(code), section.sensitivity


def assemble(
    shelf: Shelf, base: Manifest, graphs: Mapping[str, Path | bytes], parts: Parts, removals: Removals
) -> Manifest:
    """Publish, without promoting. The caller holds the shelf's lock."""
    say("Building the index, calibration, prototypes and report")
    with shelf.publishing() as (folder, version):
        for name, graph in graphs.items():
            if isinstance(graph, Path):
                shutil.copyfile(graph, folder / name)
            else:
                (folder / name).write_bytes(graph)
        written = {}
        for split, name in FOLDERS.items():
            kept = [(cases, rows[~removals.cover(cases.ids[rows], cases.groups[rows])]) for cases, rows in parts[split]]
            written[split] = write_cases(folder / name, kept, served=split == "train")
        cases, held_out, test = written.values()
        if not len(cases):
            raise DataError("That would leave the model with no cases to answer from.")

        settings = Training(**base.recipe.get("training", {}))
        voter = _with_priors(base.voter(), cases)
        index = build_index(folder, cases, held_out.embeddings)
        evidence = Evidence(cases, open_index(folder, cases, index), voter)
        (votes, _), remote = evidence.hear_all(held_out.embeddings, held_out.plain)
        positive = positive_class(LabelSection(**base.recipe["label"]), voter.label)
        calibration, notices = calibrate(voter.label, held_out.labels, votes, remote, settings.coverage, positive)
        strata = voter.label.strata(cases.labels)
        gallery = select(cases.embeddings, strata, voter.label.stratum_names, settings.prototypes, settings.criticisms)
        outcomes = outcomes_of(evidence, calibration, test) if len(test) else None

        fresh = {
            "name": shelf.name,
            "version": version,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "counts": {split: len(each) for split, each in written.items()},
            "index": index,
            "calibration": asdict(calibration),
            "gallery": [asdict(selection) for selection in gallery],
            "scores": outcomes and scores_of(outcomes, voter),
            "warnings": notices,
        }
        manifest = base.model_copy(update=fresh | voter_state(voter))
        reader = InputSpec(manifest.input_kind, manifest.input_state).open()
        (folder / REPORT).write_text(render_report(manifest, evidence, reader, outcomes), "utf-8")
        seal(folder, manifest)
    return manifest


def _with_priors(voter: Voter, cases: Cases) -> Voter:
    """The trivial answer, and any class balancing, follow the cases as they now are."""
    label = replace(voter.label, prior=voter.label.mean(cases.labels).tolist())
    explanation = voter.explanation and replace(
        voter.explanation, prior=voter.explanation.mean(cases.explanations).tolist()
    )
    return replace(voter, label=label, explanation=explanation, k=min(voter.k, len(cases)))
