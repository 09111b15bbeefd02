"""FAISS search: exact for few cases, and an inverted file for many. Distances are always recomputed exactly."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import faiss
import numpy as np

from casewise_index.arrays import Array, distances_to, sample_rows
from casewise_index.cases import Cases, is_worth_mapping, load_array
from casewise_index.familiarity import CANDIDATES

EXACT_UP_TO = 20_000
WANTED_RECALL = 0.995
KEPT_VARIANCE = 0.97
_CHUNK = 65_536
_SPARE = 8  # candidates beyond k, since FAISS orders near-ties by its own rounding
_MOST_TIES = 4096
_TIE = 1e-6


class Found(NamedTuple):
    """Nearest first, with ties broken by row."""

    rows: Array
    distances: Array
    cell_costs: Array | None = None  # ranks an inverted file's cells by their distance from the query


class ExactIndex:
    def __init__(self, folder: Path, cases: Cases, description: dict[str, Any]) -> None:
        self._cases = cases
        path = folder / "index.faiss"
        self._index = faiss.read_index(str(path), faiss.IO_FLAG_MMAP_IFC if is_worth_mapping(path) else 0)

    def nearest(self, query: Array, k: int) -> Found:
        """At most k cases; FAISS's -1 for a missing one never comes out."""
        return self._settled(query, k, lambda count: self._index.search(query[None], count)[1][0])

    def nearest_where(self, query: Array, found: Found, test: Callable[[Array], Array]) -> Found:
        """The nearest case whose label passes the test. A range of labels must pass it only if one of its ends does."""
        passed = test(self._cases.labels[found.rows]).nonzero()[0][:1]
        if len(passed):
            return Found(found.rows[passed], found.distances[passed])
        return self._further(query, found, test)

    def _further(self, query: Array, found: Found, test: Callable[[Array], Array]) -> Found:
        allowed = np.packbits(test(self._cases.labels), bitorder="little")
        selector = faiss.IDSelectorBitmap(len(allowed), faiss.swig_ptr(allowed))
        options = faiss.SearchParameters(sel=selector)
        return self._settled(query, 1, lambda count: self._index.search(query[None], count, params=options)[1][0])

    def _settled(self, query: Array, k: int, candidates: Callable[[int], Array]) -> Found:
        """Asks for more candidates while the last one ties with the k-th."""
        count = k + _SPARE
        while True:
            rows = candidates(count)
            rows, distances, _ = self._ranked(query, rows[rows >= 0])
            if len(rows) < count or distances[-1] > distances[k - 1] + _TIE or count >= _MOST_TIES:
                return Found(rows[:k], distances[:k])
            count *= 4

    def _ranked(self, query: Array, rows: Array) -> Found:
        distances = distances_to(query, self._cases.embeddings[rows])
        order = np.lexsort((rows, distances))
        return Found(rows[order], distances[order])


class InvertedIndex(ExactIndex):
    def __init__(self, folder: Path, cases: Cases, description: dict[str, Any]) -> None:
        super().__init__(folder, cases, description)
        self.probes: int = description["probes"]
        self._basis = load_array(folder / "cell_basis.npy")
        self._centres = load_array(folder / "cell_centres.npy")
        self._half_norms = np.einsum("ij,ij->i", self._centres, self._centres) / 2
        self._sizes = np.array([self._index.invlists.list_size(cell) for cell in range(len(self._centres))])
        self._label_ranges = load_array(folder / "cell_labels.npy")

    def nearest(self, query: Array, k: int) -> Found:
        reduced = query @ self._basis
        costs = self._half_norms - self._centres @ reduced
        cells = np.argpartition(costs, self.probes - 1)[: self.probes]
        if self._sizes[cells].sum() < k:
            order = np.argsort(costs)
            cells = order[: np.searchsorted(np.cumsum(self._sizes[order]), k) + 1]
        found = self._settled(query, k, lambda count: self._scan(reduced, cells, count))
        return found._replace(cell_costs=costs)

    def _scan(self, query: Array, cells: Array, count: int) -> Array:
        distances, rows = np.empty(count, np.float32), np.empty(count, np.int64)
        query, cells, unused = np.ascontiguousarray(query), cells.astype(np.int64), np.zeros(len(cells), np.float32)
        pointers = [faiss.swig_ptr(part) for part in (query, cells, unused, distances, rows)]
        options = faiss.SearchParametersIVF(nprobe=len(cells))
        self._index.search_preassigned_c(1, pointers[0], count, *pointers[1:], False, options)
        return rows

    def _further(self, query: Array, found: Found, test: Callable[[Array], Array]) -> Found:
        """Looks in the two nearest cells that hold such a label."""
        assert found.cell_costs is not None
        cells = np.flatnonzero(test(self._label_ranges).any(0))
        if len(cells) > 2:
            cells = cells[np.argpartition(found.cell_costs[cells], 1)[:2]]
        lists = self._index.invlists
        members = [faiss.rev_swig_ptr(lists.get_ids(cell), lists.list_size(cell)) for cell in cells.tolist()]
        rows = np.concatenate([np.zeros(0, np.int64), *members])
        rows, distances, _ = self._ranked(query, rows[test(self._cases.labels[rows])])
        return Found(rows[:1], distances[:1])


def open_index(folder: Path, cases: Cases, description: dict[str, Any]) -> ExactIndex:
    return {"exact": ExactIndex, "inverted": InvertedIndex}[description["kind"]](folder, cases, description)


def build_index(folder: Path, cases: Cases, held_out: Array) -> dict[str, Any]:
    """Write the index that suits this many cases, and describe it. Recall is measured on the held-out embeddings."""
    count, width = cases.embeddings.shape
    if count <= EXACT_UP_TO:
        index = faiss.IndexFlatL2(width)
        index.add(cases.embeddings)
        _write(index, folder)
        return {"kind": "exact", "recall_at_10": 1.0}

    cells = round(2 * math.sqrt(count))
    _build_inverted(folder, cases, cells)
    index = InvertedIndex(folder, cases, {"probes": 1})
    # A case finds itself, so 11 results test its 10 nearest others.
    tuning = _recall_test(cases, cases.embeddings[sample_rows(count, 500, seed=1)], 11)
    while tuning(index) < WANTED_RECALL and index.probes < cells / 4:
        index.probes = math.ceil(index.probes * 1.3)
    index.probes = min(cells, index.probes + 1)  # a new input lies further from the centres than a case does
    queries = held_out if len(held_out) else cases.embeddings
    recall = _recall_test(cases, queries[sample_rows(len(queries), 500)], 10)(index)
    return {"kind": "inverted", "cells": cells, "probes": index.probes, "recall_at_10": recall}


def _build_inverted(folder: Path, cases: Cases, cells: int) -> None:
    sample = cases.embeddings[sample_rows(len(cases), 50 * cells)]
    basis = _leading_directions(sample)
    index = faiss.index_factory(basis.shape[1], f"IVF{cells},Flat")
    index.cp.min_points_per_centroid = 1
    index.train(sample @ basis)
    for start in range(0, len(cases), _CHUNK):
        index.add(cases.embeddings[start : start + _CHUNK] @ basis)
    np.save(folder / "cell_basis.npy", basis)
    _write(index, folder)
    ranges = np.full((2, cells, 1), np.nan)
    for cell in range(cells):
        if size := index.invlists.list_size(cell):
            labels = cases.labels[faiss.rev_swig_ptr(index.invlists.get_ids(cell), size)]
            ranges[:, cell, 0] = labels.min(), labels.max()
    np.save(folder / "cell_labels.npy", ranges)
    np.save(folder / "cell_centres.npy", index.quantizer.reconstruct_n(0, cells))


def _leading_directions(sample: Array) -> Array:
    """An ensemble's embedding repeats itself, so the index keeps only what tells near cases apart."""
    some = sample[sample_rows(len(sample), 2000)]
    steps = (sample[faiss.knn(some, sample, 4)[1][:, 1:]] - some[:, None]).reshape(-1, sample.shape[1])
    spreads = (steps.T @ steps, np.cov(some.T))
    variances, directions = np.linalg.eigh(sum(spread / (np.trace(spread) or 1) for spread in spreads))
    left_out = np.searchsorted(np.cumsum(variances), (1 - KEPT_VARIANCE) * variances.sum())
    return np.ascontiguousarray(directions[:, min(left_out, len(variances) - 1) :], np.float32)


def _write(index: Any, folder: Path) -> None:
    # Through Python's file, so that a full disk is an OSError.
    with (folder / "index.faiss").open("wb") as file:
        file.write(faiss.serialize_index(index))


def _recall_test(cases: Cases, queries: Array, k: int) -> Callable[[ExactIndex], float]:
    """A result counts when it is as near as the true k-th, so ties are not held against the index."""
    truth = faiss.knn(queries, cases.embeddings, k + _SPARE)[1]
    reach = np.sort(distances_to(queries[:, None], cases.embeddings[truth]))[:, k - 1] + _TIE

    def recall(index: ExactIndex) -> float:
        # As when serving, which always fetches the candidates that familiarity needs.
        found = np.array([index.nearest(query, CANDIDATES).distances[:k] for query in queries])
        hits = (found <= reach[:, None]).sum()
        return float(hits / (k * len(queries)))

    return recall
