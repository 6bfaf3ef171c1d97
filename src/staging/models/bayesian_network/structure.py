"""Max-min hill climbing (Tsamardinos et al. 2006) for conditional Gaussian networks."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.special import chdtri

from staging.core.arrays import Array, one_hot, top

MOST_PARENTS = 6
_MOST_CONDITIONED = 3
_MOST_NEIGHBOURS = 12
_ROUNDS = 3
_RESTARTS = 10
_MOST_NODES_FOR_RESTARTS = 150
# Keeps a regression on collinear markers, or within a tiny group, defined.
RIDGE = 1e-6


class Data:
    """Rows of a network's nodes: a discrete node holds state numbers, a continuous one its values."""

    def __init__(self, values: Array, states: Sequence[int]) -> None:
        """`states` is the number of states of each node, or zero for a continuous one."""
        self.states, self.rows = list(states), len(values)
        continuous = np.array(self.states) == 0
        spread = np.maximum(values.std(axis=0), 1e-12)
        self.values = np.where(continuous, (values - values.mean(axis=0)) / spread, values)
        self.score = cache(self._score)
        self._scatter = cache(self._scatter_by_group)

    def groups(self, parents: Sequence[int]) -> tuple[Array, int]:
        """Each row's combination of some discrete nodes, and the number of combinations."""
        sizes = [self.states[parent] for parent in parents]
        return combination(self.values[:, list(parents)], sizes), int(np.prod(sizes))

    def _score(self, node: int, parents: frozenset[int]) -> float:
        """The BIC of one node given its parents."""
        discrete = tuple(sorted(parent for parent in parents if self.states[parent]))
        if np.prod([self.states[parent] for parent in discrete]) > self.rows / 4:
            return -np.inf
        if self.states[node]:
            group, count = self.groups(discrete)
            cells = group * self.states[node] + self.values[:, node].astype(int)
            counts = np.bincount(cells, minlength=count * self.states[node]).reshape(count, -1)
            shares = np.maximum(counts, 1) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            likelihood = (counts * np.log(shares)).sum()
            return float(likelihood - np.log(self.rows) / 2 * count * (self.states[node] - 1))
        columns = [*sorted(parents.difference(discrete)), node]
        sizes, scatter, count = self._scatter(discrete)
        if sizes.min() < len(columns) + 4:  # so small a group could be fitted all but perfectly
            return -np.inf
        covariance = scatter[:, columns][:, :, columns]
        variance = np.linalg.cholesky(covariance)[:, -1, -1] ** 2
        return float(-sizes @ np.log(variance) / 2 - np.log(self.rows) / 2 * count * (len(columns) + 1))

    def _scatter_by_group(self, parents: tuple[int, ...]) -> tuple[Array, Array, int]:
        group, count = self.groups(parents)
        blocks = [self.values[group == number] for number in np.unique(group)]
        ridge = RIDGE * np.eye(len(self.states))
        scatter = np.array([np.cov(block.T, bias=True) + ridge for block in blocks])
        return np.array([len(block) for block in blocks]), scatter, count


def combination(states: Array, sizes: Sequence[int]) -> Array:
    """One number for each row of state numbers."""
    return (states @ np.cumprod([1, *sizes])[:-1]).astype(int)


def learn_structure(data: Data, alpha: float = 0.05) -> list[list[int]]:
    """The parents of each node. A discrete node has only discrete parents."""
    tests = _IndependenceTests(data, alpha)
    allowed = np.zeros((len(data.states),) * 2, dtype=bool)
    for node in range(len(data.states)):
        allowed[node, tests.neighbours(node)] = True
    # An arc is a candidate if either end names the other: near-deterministic markers hide neighbours one way.
    discrete = np.array(data.states) > 0
    legal = ~np.outer(~discrete, discrete) & ~np.eye(len(allowed), dtype=bool)
    parents = _climb(data, (allowed | allowed.T) & legal, [frozenset()] * len(allowed))
    # The tests can still hide a true parent, and cannot see one that only changes slopes. So whatever explains
    # a node beyond the parents that it now has becomes a candidate too, and the climb goes on.
    for _ in range(_ROUNDS):
        for node, found in enumerate(parents):
            allowed[node, tests.still_related(node, tuple(found))] = True
            if len(found) > 1:
                allowed[node, discrete] = True
        parents, before = _with_restarts(data, (allowed | allowed.T) & legal, parents), parents
        if parents == before:
            break
    return [sorted(found) for found in parents]


def undirected_arcs(parents: Sequence[Sequence[int]]) -> set[tuple[int, int]]:
    """The arcs that some equivalent network has the other way round (Meek 1995)."""
    arcs = {(parent, child) for child, found in enumerate(parents) for parent in found}

    def adjacent(a: int, b: int) -> bool:
        return (a, b) in arcs or (b, a) in arcs

    fixed = {(a, b) for a, b in arcs if any(c != a and not adjacent(a, c) for c in parents[b])}

    def forced(a: int, b: int) -> bool:
        into_b = [c for c in parents[b] if (c, b) in fixed]
        open_to_a = [c for c in into_b if adjacent(a, c) and not {(a, c), (c, a)} & fixed]
        return (
            any((c, a) in fixed and not adjacent(c, b) for c in parents[a])
            or any((a, c) in fixed for c in into_b)
            or any(not adjacent(c, d) for c, d in combinations(open_to_a, 2))
        )

    while newly := {arc for arc in arcs - fixed if forced(*arc)}:
        fixed |= newly
    return arcs - fixed


class _IndependenceTests:
    """Likelihood-ratio tests from one correlation matrix, in which a discrete node is a block of indicators."""

    def __init__(self, data: Data, alpha: float) -> None:
        blocks = [
            one_hot(column.astype(int), states)[:, 1:] if states else column[:, None]
            for column, states in zip(data.values.T, data.states, strict=True)
        ]
        self.rows, self.widths = data.rows, np.array([block.shape[1] for block in blocks])
        self.starts = np.cumsum(self.widths) - self.widths
        self.columns = [
            list(range(start, start + width)) for start, width in zip(self.starts, self.widths, strict=True)
        ]
        self.wide = np.flatnonzero(self.widths > 1)
        self.covariance = np.cov(np.hstack(blocks).T, bias=True) + RIDGE * np.eye(self.widths.sum())
        self._critical = cache(lambda width: chdtri(width * self.widths, alpha))

    def neighbours(self, node: int) -> list[int]:
        """Max-min parents and children: keep adding the node whose weakest association is strongest."""
        weakest, found = self._evidence(node, [()]), list[int]()
        weakest[node] = 0
        while weakest.max() > 1 and len(found) < _MOST_NEIGHBOURS:
            new = int(weakest.argmax())
            for size in range(min(len(found) + 1, _MOST_CONDITIONED)):
                weakest = np.minimum(
                    weakest, self._evidence(node, [(*rest, new) for rest in combinations(found, size)])
                )
            weakest[new] = 0
            found.append(new)
        return found

    def still_related(self, node: int, given: tuple[int, ...]) -> Array:
        """The few nodes most clearly dependent on one, given some others."""
        evidence = self._evidence(node, [given])
        evidence[[node, *given]] = 0
        strongest = top(evidence, 3)
        return strongest[evidence[strongest] > 3]

    def _evidence(self, node: int, given: list[tuple[int, ...]]) -> Array:
        """For each other node, the smallest test statistic over some conditioning sets, in critical values."""
        by_width: dict[int, list[list[int]]] = {}
        for nodes in given:
            columns = [column for other in nodes for column in self.columns[other]]
            by_width.setdefault(len(columns), []).append(columns + self.columns[node])
        least = np.full(len(self.widths), np.inf)
        for width, sets in by_width.items():
            at = np.array(sets)
            # Rows of `explained` are orthonormal directions: first the conditioning set's, then the node's own.
            factor = np.linalg.cholesky(self.covariance[at[:, :, None], at[:, None, :]])
            explained = np.linalg.inv(factor) @ self.covariance[at]
            ratio = self._log_unexplained(explained[:, :width]) - self._log_unexplained(explained)
            least = np.minimum(least, (self.rows - width - 2) * ratio.min(axis=0))
        return least / self._critical(int(self.widths[node]))

    def _log_unexplained(self, explained: Array) -> Array:
        variance = np.diag(self.covariance)[self.starts] - (explained[:, :, self.starts] ** 2).sum(axis=1)
        result = np.log(np.maximum(variance, RIDGE / 2))
        for node in self.wide:
            block = explained[:, :, self.columns[node]]
            residual = (
                self.covariance[np.ix_(self.columns[node], self.columns[node])] - block.transpose(0, 2, 1) @ block
            )
            result[:, node] = np.linalg.slogdet(residual + RIDGE / 2 * np.eye(block.shape[2]))[1]
        return result


def _with_restarts(data: Data, allowed: Array, start: list[frozenset[int]]) -> list[frozenset[int]]:
    """Climb, then try again from around the busiest nodes, where a wrong turn leaves its mark."""

    def total(parents: list[frozenset[int]]) -> float:
        return sum(data.score(node, found) for node, found in enumerate(parents))

    best = _climb(data, allowed, start)
    if len(best) > _MOST_NODES_FOR_RESTARTS:
        return best
    children = [sum(node in found for found in best) for node in range(len(best))]
    busyness = np.array([len(found) * (1 + count) for found, count in zip(best, children, strict=True)])
    for node in top(busyness, _RESTARTS).tolist():
        turned = frozenset(parent for parent in best[node] if allowed[node, parent] and not data.states[node])
        if not turned:
            continue
        shaken = [found | {node} if at in turned else found for at, found in enumerate(best)]
        shaken[node] -= turned
        if total(shaken) > -np.inf and total(again := _climb(data, allowed, shaken, 5)) > total(best) + 1e-6:
            best = again
    return best


def _climb(data: Data, allowed: Array, start: list[frozenset[int]], patience: int = 25) -> list[frozenset[int]]:
    """Greedy additions, removals and reversals, going on past a summit with recent moves taboo."""
    count = len(allowed)
    parents = list(start)
    tails, heads = np.nonzero(allowed)
    pairs = list(zip(tails.tolist(), heads.tolist(), strict=True))
    arcs, gain = np.zeros((count, count), dtype=bool), np.full((count, count), -np.inf)

    def rescore(child: int) -> None:
        own = parents[child]
        for other in np.flatnonzero(allowed[:, child]).tolist():
            room = other in own or len(own) < MOST_PARENTS
            gain[other, child] = data.score(child, own ^ {other}) - data.score(child, own) if room else -np.inf

    def moves() -> Iterator[tuple[float, list[tuple[int, int]]]]:
        toggles = gain[tails, heads]
        gains = np.r_[toggles, np.where(arcs[tails, heads], toggles + gain[heads, tails], -np.inf)]
        order = np.argsort(-gains.round(7), kind="stable")[: (gains > -np.inf).sum()]
        above = _ancestors(parents)
        for at in order.tolist():
            reverse, (a, b) = at >= len(pairs), pairs[at % len(pairs)]
            if reverse and not any(above[other] >> a & 1 for other in parents[b]):
                yield gains[at], [(a, b), (b, a)]
            elif not reverse and not above[a] >> b & 1:
                yield gains[at], [(a, b)]

    for node in range(count):
        arcs[list(parents[node]), node] = True
        rescore(node)
    best, ahead, stale = list(parents), 0.0, 0
    taboo: list[set[int]] = []
    while stale < patience:
        move = next((m for m in moves() if m[0] + ahead > 1e-6 or set(m[1][0]) not in taboo[-patience:]), None)
        if move is None:
            break
        for parent, child in move[1]:
            parents[child] ^= {parent}
            arcs[parent, child] ^= True
            rescore(child)
        ahead, stale = ahead + move[0], stale + 1
        if ahead > 1e-6:
            best, ahead, stale, taboo = list(parents), 0.0, 0, []
        else:
            taboo.append(set(move[1][0]))
    return best


def _ancestors(parents: list[frozenset[int]]) -> list[int]:
    """Each node's ancestors, as the bits of an integer."""
    bits = [-1] * len(parents)

    def of(node: int) -> int:
        if bits[node] < 0:
            bits[node] = 0
            for parent in parents[node]:
                bits[node] |= of(parent) | 1 << parent
        return bits[node]

    return [of(node) for node in range(len(parents))]
