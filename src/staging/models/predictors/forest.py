"""Trees, and their SHAP values."""

from dataclasses import dataclass, fields, replace
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from staging.core.arrays import Array, column_chunks
from staging.core.quiet import quiet_libraries
from staging.core.storage import storable
from staging.models.predictors.base import Predictor

_TREES_A_SHARE, _TREES_TO_ORDER = 10, 3


@storable
@dataclass(frozen=True)
class Forest(Predictor):
    """A sum of decision trees whose nodes lie end to end. A leaf is its own child on both sides."""

    units = "probability"

    roots: Array
    children: Array
    feature: Array
    threshold: Array
    value: Array
    bias: Array

    def output(self, x: Array) -> Array:
        leaves = (self._leaves(x[rows]) for rows in column_chunks(len(self.roots), len(x), least=16))
        return np.concatenate([self.value.take(found, axis=0).sum(axis=0) for found in leaves]) + self.bias

    def attributions(self, x: Array, background: Array, seed: int) -> Array:
        return forest_shap(self, x, background)

    def spans(self) -> list[slice]:
        """The nodes of each tree."""
        return [slice(start, stop) for start, stop in pairwise([*self.roots, len(self.feature)])]

    def parts(self, count: int) -> list[Forest]:
        """Smaller forests whose outputs, with the bias, add up to this one's."""
        parts, spans = [], self.spans()
        for trees in np.array_split(np.arange(len(self.roots)), count):
            first = self.roots[trees[0]]
            nodes = slice(first, spans[trees[-1]].stop)
            arrays = (self.children[nodes] - first, self.feature[nodes], self.threshold[nodes], self.value[nodes])
            parts.append(Forest(self.roots[trees] - first, *arrays, np.zeros_like(self.bias)))
        return parts

    def _leaves(self, x: Array) -> Array:
        """Walk all rows down all trees at once."""
        flat, children = x.astype(np.float32).ravel(), self.children.ravel()
        node = np.repeat(self.roots, len(x))
        start = np.tile(np.arange(len(x)) * x.shape[1], len(self.roots))
        walking, at = np.arange(len(node)), node
        while len(walking):
            step = children[2 * at + (flat[start + self.feature[at]] > self.threshold[at])]
            node[walking] = step
            inner = children[2 * step] != step
            walking, at, start = walking[inner], step[inner], start[inner]
        return node.reshape(len(self.roots), len(x))


@storable
@dataclass(frozen=True)
class BoostedTrees(Forest):
    """Trees that add up to log-odds."""

    units = "log-odds"

    def attributions(self, x: Array, background: Array, seed: int) -> Array:
        return tree_shap(self, x, background)


@dataclass(frozen=True)
class GrownForest(Forest):
    """A forest that still has scikit-learn's `trees`, whose compiled walk is several times faster."""

    trees: list[Any]

    def output(self, x: Array) -> Array:
        x, total = np.ascontiguousarray(x, np.float32), np.zeros((len(x), len(self.bias)))
        for tree, root in zip(self.trees, self.roots, strict=True):
            total += self.value[root:].take(tree.apply(x), axis=0)
        return total + self.bias

    def attributions(self, x: Array, background: Array, seed: int) -> Array:
        """Rows that share their leaves go one after another, since a CPU then foresees their paths."""
        order = np.lexsort([tree.apply(np.ascontiguousarray(x, np.float32)) for tree in self.trees[:_TREES_TO_ORDER]])
        return forest_shap(self, x[order], background)[order.argsort()]

    def for_storage(self) -> Forest:
        return Forest(*(getattr(self, field.name) for field in fields(Forest)))

    def logits_by(self, voters: list[Array], x: Array) -> Array:
        """Each row's logits from only some trees. `voters` has a mask of the rows for each tree."""
        x, votes = np.ascontiguousarray(x, np.float32), np.zeros((len(x), len(self.bias)))
        for tree, root, rows in zip(self.trees, self.roots, map(np.flatnonzero, voters), strict=True):
            votes[rows] += self.value[root:].take(tree.apply(x.take(rows, axis=0)), axis=0)
        return self.as_logits(votes / votes.sum(axis=1, keepdims=True))


def forest_shap(forest: Forest, x: Array, background: Array) -> Array:
    """`tree_shap`, with the background dealt among the trees of a random forest.

    Bagged trees are interchangeable, so a background row need not meet them all. That saves most of the work, and
    adds less error than choosing other background rows would.
    """
    shares = min(len(forest.roots) // _TREES_A_SHARE, len(background))
    if shares < 2:
        return tree_shap(forest, x, background)
    dealt = list(zip(forest.parts(shares), np.array_split(background, shares), strict=True))
    # shap walks the trees once for each class. Probabilities sum to one, so the last class's values follow.
    values = np.sum([tree_shap(replace(part, value=part.value[:, :-1]), x, rows) for part, rows in dealt], axis=0)
    values = np.dstack([values, -values.sum(axis=2)])
    # The parts start from a slightly different mean than the whole does. The inputs share that difference.
    start = forest.bias + sum(part.output(rows).mean(axis=0) for part, rows in dealt)
    used = np.unique(forest.feature[forest.children[:, 0] != forest.children[:, 1]])
    values[:, used] += (start - forest.output(background).mean(axis=0)) / max(len(used), 1)
    return values


def tree_shap(forest: Forest, x: Array, background: Array) -> Array:
    """Exact interventional values from `shap.TreeExplainer`."""
    shap, trees = _shap(), []
    for nodes in forest.spans():
        own = np.arange(nodes.stop - nodes.start)
        left, right = np.where((children := forest.children[nodes].T - nodes.start) == own, -1, children)
        # shap compares in float32, so round thresholds down to keep every row on its side.
        threshold = forest.threshold[nodes].astype(np.float32)
        threshold = np.where(threshold > forest.threshold[nodes], np.nextafter(threshold, -np.inf), threshold)
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": left,
                "features": np.where(left < 0, -2, forest.feature[nodes]),
                "thresholds": threshold.astype(float),
                "values": forest.value[nodes],
                "node_sample_weight": np.ones(len(own)),
            }
        )
    masker = shap.maskers.Independent(background.astype(float), max_samples=len(background))
    explainer = shap.TreeExplainer({"trees": trees}, masker, feature_perturbation="interventional")
    # In short calls, because shap prints a progress bar during a long one and cannot be interrupted.
    chunks = column_chunks(len(trees) * len(background), len(x), least=1)
    return np.concatenate([explainer.shap_values(x[rows].astype(float)) for rows in chunks]).reshape(*x.shape, -1)


@cache
def _shap() -> Any:
    with quiet_libraries():
        return import_module("shap")


def joined(kind: type[Forest], trees: list[Any], values: list[Array], bias: Array) -> Forest:
    """One forest from trees with scikit-learn's node arrays, and the value of each of their nodes."""
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, threshold = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold")
    )
    leaf = left < 0
    children = np.where(leaf, np.arange(len(leaf)), np.stack([left, right]) + np.repeat(roots, sizes)).T
    return kind(
        roots, np.ascontiguousarray(children), np.where(leaf, 0, feature), threshold, np.concatenate(values), bias
    )
