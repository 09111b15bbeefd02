import numpy as np
import pytest

from casewise_index import search
from casewise_index.cases import Cases


def indexed(folder, embeddings, labels=None):
    embeddings = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32)
    labels = np.zeros((len(embeddings), 1)) if labels is None else labels
    cases = Cases(embeddings, embeddings, labels, *[np.zeros(len(embeddings))] * 5, [], [])
    description = search.build_index(folder, cases, embeddings[:0])
    return search.open_index(folder, cases, description), embeddings, description


def test_ties_go_to_the_lowest_rows_however_many_there_are(tmp_path):
    points = np.random.default_rng(0).normal(size=(400, 8))
    points[100::2] = points[100]
    index, embeddings, _ = indexed(tmp_path, points)
    found = index.nearest(embeddings[398], 5)
    assert found.rows.tolist() == [100, 102, 104, 106, 108]
    assert not found.distances.any()


def test_more_neighbours_than_cases_gives_each_case_once(tmp_path):
    index, embeddings, _ = indexed(tmp_path, np.eye(3))
    assert index.nearest(embeddings[2], 50).rows.tolist() == [2, 0, 1]


@pytest.mark.parametrize("exact_up_to", [10_000, 100])
def test_both_indexes_find_the_neighbours_and_a_far_contrast(tmp_path, monkeypatch, exact_up_to):
    monkeypatch.setattr(search, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr("casewise_index.cases.MAPPED_ABOVE", 0)
    points = np.random.default_rng(0).normal(size=(5000, 4))
    labels = np.zeros((5000, 1))
    labels[[17, 4000]] = 1
    index, embeddings, description = indexed(tmp_path, points, labels)
    assert description["kind"] == ("exact" if exact_up_to > 5000 else "inverted")
    assert description["recall_at_10"] >= 0.98
    hits = 0
    for query in embeddings[100:200]:
        apart = np.linalg.norm(embeddings - query, axis=1)
        found = index.nearest(query, 10)
        hits += len(set(found.rows) & set(apart.argsort()[:10]))
        assert found.distances == pytest.approx(apart[found.rows], abs=1e-6)
        contrast = index.nearest_where(query, found, lambda values: values[..., 0] > 0.5)
        assert contrast.rows.tolist() == [min((17, 4000), key=apart.__getitem__)]
        assert not len(index.nearest_where(query, found, lambda values: values[..., 0] > 2).rows)
    assert hits >= 980
    assert len(index.nearest(embeddings[0], 2000).rows) == 2000
