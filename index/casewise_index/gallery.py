"""A bundle's prototypes and criticisms: chosen over all cases, and within each class."""

from dataclasses import dataclass

import numpy as np

from casewise_index.arrays import Array, sample_rows
from casewise_index.mmd import EXACT_UP_TO, mmd_critic


@dataclass(frozen=True)
class Selection:
    scope: str | None  # a class or a third of the labels; None for all cases
    cases: int
    prototypes: list[int]
    criticisms: list[int]
    witness: list[float]
    mmd: list[float]


def select(
    embeddings: Array, strata: Array, names: list[str], prototypes: int | None, criticisms: int | None
) -> list[Selection]:
    scopes: list[tuple[str | None, Array]] = [(None, np.arange(len(strata)))]
    scopes += [(name, np.flatnonzero(strata == code)) for code, name in enumerate(names)]
    gallery = []
    for scope, members in scopes:
        if len(members):
            rows = members[sample_rows(len(members), EXACT_UP_TO)]
            picks = mmd_critic(embeddings[rows], prototypes, criticisms, standardised=True)
            chosen = rows[picks.prototypes].tolist(), rows[picks.criticisms].tolist()
            gallery.append(Selection(scope, len(members), *chosen, picks.witness, picks.mmd))
    return gallery


def merged(gallery: list[Selection]) -> tuple[dict[int, str | None], dict[int, tuple[str | None, float]]]:
    """Each prototype's scope, and each criticism's scope and witness. No case is listed twice."""
    prototypes: dict[int, str | None] = {}
    criticisms: dict[int, tuple[str | None, float]] = {}
    for selection in gallery:
        for row in selection.prototypes:
            prototypes.setdefault(row, selection.scope)
    for selection in gallery:
        for row, witness in zip(selection.criticisms, selection.witness, strict=True):
            if row not in prototypes:
                criticisms.setdefault(row, (selection.scope, witness))
    return prototypes, criticisms
