"""A part of the embedding in which cases are near when randomised trees put them in the same leaves.

Trees find thresholds and rare, decisive features that a small network misses.
"""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from casewise_index.arrays import Array, sample_rows
from casewise_models.lesson import Lesson
from casewise_models.machine import cpu_quota

WIDTH = 48
MOST_ROWS = 20_000
MOST_LEAVES = 256
LEAVES_IN_ALL = 16_000
MOST_TARGETS = 32


def grown_trees(features: Array, truth: Array, count: int, seed: int) -> Any:
    trees = ExtraTreesRegressor(
        count,
        max_features=min(features.shape[1], round(3 * features.shape[1] ** 0.5)),
        min_samples_leaf=3,
        max_leaf_nodes=MOST_LEAVES,
        random_state=seed,
        n_jobs=cpu_quota() if len(features) > 2000 else 1,
    )
    return trees.fit(features, truth[:, 0] if truth.shape[1] == 1 else truth)


class Forest(nn.Module):
    """Sums a learnt vector for each leaf that an input reaches: the leading directions of the cases' leaf table."""

    leaf_vectors: Tensor

    def __init__(self, features: Array, columns: Array, lesson: Lesson, rows: Array, share: float = 1.0) -> None:
        """Grown on these rows and columns, with this share of the usual number of trees."""
        super().__init__()
        seed = lesson.settings.seed
        rows = rows[sample_rows(len(rows), MOST_ROWS, seed)]
        data = features[rows][:, columns]
        count = np.clip(LEAVES_IN_ALL / min(MOST_LEAVES, len(rows) / 4), 1, 200)
        self._trees = grown_trees(data, _truth(lesson, rows), max(8, int(share * count)), seed)
        self._columns = columns
        structures = [tree.tree_ for tree in self._trees.estimators_]
        # Numbers every leaf of every tree, by node.
        self._first_node = np.cumsum([0, *(tree.node_count for tree in structures[:-1])])
        self._leaf_number = np.cumsum(np.concatenate([tree.children_left < 0 for tree in structures])) - 1

        leaves = self._leaves(data)
        weights = np.bincount(leaves.ravel()) ** -0.5
        starts = np.arange(len(rows) + 1) * leaves.shape[1]
        table = sparse.csr_matrix((weights[leaves.ravel()], leaves.ravel(), starts))
        _, strengths, directions = randomized_svd(table, min(WIDTH + 1, *table.shape), n_iter=6, random_state=seed)
        # The first direction is the same for every case. It stays, faintly, so that no sum is zero.
        strengths[0] *= 0.01
        vectors = directions.T * strengths * weights[:, None]
        self.register_buffer("leaf_vectors", torch.as_tensor(vectors, dtype=torch.float32).contiguous())

    def _leaves(self, data: Array) -> Array:
        nodes = np.column_stack([tree.tree_.apply(np.ascontiguousarray(data)) for tree in self._trees.estimators_])
        return self._leaf_number[nodes + self._first_node]

    def forward(self, features: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            shape = (features.shape[0], len(self._first_node))
            leaves = torch.onnx.ops.symbolic(
                "ai.onnx.ml::TreeEnsembleRegressor", (features,), dtype=torch.float32, shape=shape, version=3
            ).long()
            return nn.functional.embedding(leaves, self.leaf_vectors).sum(1)
        leaves = torch.from_numpy(self._leaves(features.numpy()[:, self._columns]))
        return nn.functional.embedding_bag(leaves, self.leaf_vectors, mode="sum")

    def onnx_attributes(self) -> dict[str, Any]:
        """The trees as ONNX's operator wants them, each tree giving the number of its leaf as its own output.

        They are added after the export, which is slow to carry such long lists.
        """
        trees = [tree.tree_ for tree in self._trees.estimators_]
        left, right, feature, threshold = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold")
        )
        tree_ids = np.repeat(np.arange(len(trees)), [tree.node_count for tree in trees])
        node_ids, leaf = np.arange(len(left)) - self._first_node[tree_ids], left < 0
        # Rounded down, a float32 threshold splits float32 values exactly as scikit-learn's float64 does.
        rounded = threshold.astype(np.float32)
        rounded = np.where(rounded > threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
        attributes = {
            "nodes_treeids": tree_ids,
            "nodes_nodeids": node_ids,
            "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_featureids": self._columns[feature.clip(0)],
            "nodes_values": rounded,
            "nodes_truenodeids": left.clip(0),
            "nodes_falsenodeids": right.clip(0),
            "target_treeids": tree_ids[leaf],
            "target_nodeids": node_ids[leaf],
            "target_ids": tree_ids[leaf],
            "target_weights": self._leaf_number[leaf].astype(np.float32),
        }
        return {name: values.tolist() for name, values in attributes.items()} | {"n_targets": len(trees)}


def _truth(lesson: Lesson, rows: Array) -> Array:
    """The label and the explanation side by side, with equal variance and blanks at their mean."""
    parts = []
    for target, values, weight in (
        (lesson.label, lesson.labels, 1.0),
        (lesson.explanation, lesson.explanations, lesson.settings.explanation_weight),
    ):
        if target is not None:
            centred = np.nan_to_num(target.dense(values[rows]) - target.prior)
            parts.append(centred * np.sqrt(weight / (centred.var(0).sum() or 1)))
    truth = np.hstack(parts)
    if truth.shape[1] > MOST_TARGETS:  # a random projection keeps the distances that splits are chosen by
        truth = truth @ np.random.default_rng(lesson.settings.seed).normal(size=(truth.shape[1], MOST_TARGETS))
    return truth
