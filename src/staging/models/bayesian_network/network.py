"""A conditional Gaussian Bayesian network as a classifier, with exact inference (Liu et al. 2016)."""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np
from scipy.special import logsumexp

from staging.core.arrays import Array, generator, squared_distances
from staging.core.errors import InputError
from staging.core.storage import storable
from staging.data.training import Training
from staging.models.bayesian_network.structure import RIDGE, Data, combination, learn_structure, undirected_arcs
from staging.models.predictors import Predictor

MAX_MARKERS = 1000
_MOST_COMBINATIONS = 100_000


@storable
@dataclass(frozen=True)
class Node:
    """One variable and its distribution for each combination of its discrete parents.

    Attributes
    ----------
    columns
        The inputs that it reads; none for the outcome, which is node 0.
    patterns
        For a discrete marker, the inputs' values in each state.
    table
        Discrete: log probabilities of each state. Continuous: a weight for each continuous parent, the
        intercept, and the residual variance.
    """

    columns: list[int]
    states: int
    patterns: Array | None
    discrete_parents: list[int]
    continuous_parents: list[int]
    table: Array

    @property
    def parents(self) -> list[int]:
        """All parents."""
        return self.discrete_parents + self.continuous_parents


@storable
@dataclass(frozen=True)
class BayesianNetwork(Predictor):
    """The part of the learnt network that is connected to the outcome."""

    takes_missing: ClassVar[bool] = True

    nodes: list[Node]

    @property
    def used_inputs(self) -> list[int]:
        return sorted(column for node in self.nodes for column in node.columns)

    def output(self, x: Array) -> Array:
        """The log posterior of each class. Missing markers are summed or integrated out."""
        values = _node_values(x, [(node.columns, node.patterns) for node in self.nodes])
        missing = np.isnan(values)
        joint = np.empty((len(x), self.nodes[0].states))
        if missing[:, 1:].any():
            patterns, which = np.unique(missing, axis=0, return_inverse=True)
        else:
            patterns, which = missing[:1], np.zeros(len(x), dtype=int)
        for number, absent in enumerate(patterns):
            joint[which == number] = self._log_joint(values[which == number], absent)
        return joint - logsumexp(joint, axis=1, keepdims=True)

    def _log_joint(self, values: Array, absent: Array) -> Array:
        hidden = [at for at, node in enumerate(self.nodes) if absent[at] and node.states]
        if np.prod([self.nodes[at].states for at in hidden], dtype=float) > _MOST_COMBINATIONS:
            raise InputError("A sample lacks too many categorical markers for exact inference. Fill some in.")
        gaps = [at for at, node in enumerate(self.nodes) if absent[at] and not node.states]
        values = np.nan_to_num(values)
        # A factor that involves nothing unknown is the same for every class.
        involved = [at for at, node in enumerate(self.nodes) if absent[[at, *node.parents]].any()]
        terms = []
        for states in product(*(range(self.nodes[at].states) for at in hidden)):
            values[:, hidden] = states
            terms.append(self._log_density(values, involved, gaps))
        return logsumexp(np.reshape(terms, (self.nodes[0].states, -1, len(values))), axis=1).T

    def _log_density(self, values: Array, involved: list[int], gaps: list[int]) -> Array:
        """With the gaps at zero each residual is linear in them, so they integrate out in closed form."""
        total, residuals, slopes = np.zeros(len(values)), [], []
        for at in involved:
            node = self.nodes[at]
            sizes = [self.nodes[parent].states for parent in node.discrete_parents]
            table = node.table[combination(values[:, node.discrete_parents], sizes)]
            if node.states:
                total += table[np.arange(len(values)), values[:, at].astype(int)]
                continue
            weights, intercept, deviation = table[:, :-2], table[:, -2], np.sqrt(table[:, -1])
            residuals.append(
                (values[:, at] - intercept - (weights * values[:, node.continuous_parents]).sum(axis=1)) / deviation
            )
            total -= np.log(deviation) + residuals[-1] ** 2 / 2
            if gaps:
                slope = np.zeros(values.shape)
                slope[:, at], slope[:, node.continuous_parents] = 1, -weights
                slopes.append(slope[:, gaps] / deviation[:, None])
        if gaps:
            design = np.stack(slopes, axis=2)
            precision, pull = (design @ design.transpose(0, 2, 1), design @ np.stack(residuals, axis=1)[..., None])
            total += ((pull * np.linalg.solve(precision, pull)).sum(axis=(1, 2)) - np.linalg.slogdet(precision)[1]) / 2
        return total


def fit_network(training: Training, alpha: float = 0.05) -> BayesianNetwork:
    """Learn the structure and its parameters from real rows. Markers that fail to connect are dropped."""
    readers, values, states = _variables(training)
    parents = learn_structure(Data(values, states), alpha)
    position = {node: at for at, node in enumerate(_connected(parents))}
    nodes = []
    for node in position:
        discrete, continuous = ([p for p in parents[node] if bool(states[p]) == kind] for kind in (True, False))
        sizes = [states[parent] for parent in discrete]
        group = combination(values[:, discrete], sizes)
        groups = (group == number for number in range(int(np.prod(sizes))))
        table = np.array([_parameters(values, rows, node, continuous, states[node]) for rows in groups])
        columns, patterns = readers[node]
        discrete, continuous = ([position[parent] for parent in kind] for kind in (discrete, continuous))
        nodes.append(Node(columns, states[node], patterns, discrete, continuous, table))
    return BayesianNetwork(nodes)


def resampled_arcs(training: Training, number: int, alpha: float = 0.05) -> set[tuple[int, int]]:
    """The arcs learnt from one bootstrap sample of people; a node is named by its first input, the outcome by -1.

    An arc that the sample cannot direct appears both ways round.
    """
    readers, values, states = _variables(training)
    people = np.unique(training.groups, return_inverse=True)[1]
    count = people.max() + 1
    drawn = np.bincount(generator(training.seed, "arcs", number).integers(count, size=count), minlength=count)
    parents = learn_structure(Data(np.repeat(values, drawn[people], axis=0), states), alpha)
    return named_arcs(parents, [columns for columns, _ in readers])


def named_arcs(parents: list[list[int]], columns: list[list[int]]) -> set[tuple[int, int]]:
    """Arcs between first inputs, with those of undecidable direction both ways round."""
    name = [found[0] if found else -1 for found in columns]
    arcs = {(parent, child) for child, found in enumerate(parents) for parent in found}
    return {(name[a], name[b]) for a, b in arcs | {(b, a) for a, b in undirected_arcs(parents)}}


def _connected(parents: list[list[int]]) -> list[int]:
    """The nodes with a path to the outcome, along arcs in either direction."""
    families, reached = [{child, *found} for child, found in enumerate(parents)], {0}
    while more := {node for family in families if family & reached for node in family} - reached:
        reached |= more
    return sorted(reached)


def _variables(training: Training) -> tuple[list[tuple[list[int], Array | None]], Array, list[int]]:
    """Each node's inputs and state patterns, the nodes' values, and their numbers of states."""
    x, categories = training.x.astype(float), training.categories
    if x.shape[1] > MAX_MARKERS:
        raise InputError(
            f"A Bayesian network takes at most {MAX_MARKERS:,} markers, not {x.shape[1]:,}. Add selection=anova_lasso."
        )
    readers: list[tuple[list[int], Array | None]] = [([], None)]
    varying = np.ptp(x, axis=0) > 0
    readers += [([at], None) for at in np.flatnonzero((categories < 0) & varying).tolist()]
    for category in np.unique(categories[(categories >= 0) & varying]):
        columns = np.flatnonzero(categories == category).tolist()
        readers.append((columns, np.unique(x[:, columns].round(4), axis=0)))
    values = _node_values(x, readers)
    values[:, 0] = training.y
    states = [0 if patterns is None else len(patterns) for _, patterns in readers[1:]]
    return readers, values, [training.classes, *states]


def _node_values(x: Array, readers: list[tuple[list[int], Array | None]]) -> Array:
    values = np.full((len(x), len(readers)), np.nan, order="F")
    for at, (columns, patterns) in enumerate(readers):
        if patterns is not None:
            state = squared_distances(x[:, columns].astype(float), patterns).argmin(axis=1)
            values[:, at] = np.where(np.isnan(x[:, columns]).any(axis=1), np.nan, state)
        elif columns:
            values[:, at] = x[:, columns[0]]
    return values


def _parameters(values: Array, rows: Array, node: int, parents: list[int], states: int) -> Array:
    if states:
        counts = np.bincount(values[rows, node].astype(int), minlength=states) + 0.5
        return np.log(counts / counts.sum())
    rows = rows if rows.any() else ~rows  # a combination never seen gets the pooled regression
    design, target = np.column_stack([values[rows][:, parents], np.ones(rows.sum())]), values[rows, node]
    weights = np.linalg.solve(design.T @ design + RIDGE * len(design) * np.eye(design.shape[1]), design.T @ target)
    variance = ((target - design @ weights) ** 2).sum() / max(len(design) - design.shape[1], 1)
    # The floor stops a copy of another marker from deciding the class by rounding error.
    return np.r_[weights, max(variance, 1e-3 * values[:, node].var())]
