"""From a cohort's features to a model's inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from staging.core import device
from staging.core.arrays import Array, column_means, correlations, mean_filled, take
from staging.core.device import Block, to_device
from staging.core.storage import storable
from staging.data.cohort import Cohort, Features
from staging.data.preprocess.nuisance import Nuisance, technical_variables
from staging.data.preprocess.scale import Scale
from staging.data.preprocess.taming import UNTAMED, take_logs, taming_of, undo_log

MOST_DISCRETE_VALUES = 3
# What is left of a constant, or of a copy of the batch, is rounding error of this relative size.
_ROUNDING = 1e-5
_COLUMN_ARRAYS = ("is_gene", "effects", "fill", "shift", "spread", "deviation")


@storable
@dataclass(frozen=True)
class Transform:
    """A fitted chain: log, indicators, limits, batch and covariates, imputation, scaling, principal components.

    It holds only aggregates of the training rows. The first group of attributes has an entry for each
    encoded column, the last for each input of the model.

    Attributes
    ----------
    features, levels
        The feature that a column reads and, for an indicator, its category.
    effects
        Shape (terms, columns): the fitted values that are subtracted; the first row is the mean.
    fill, shift, spread
        What a missing value becomes once effects are gone, and then the scaling.
    deviation
        The SD before correction, by which new data's scale is judged.
    projection
        Shape (columns, inputs), where some inputs are principal components.
    inputs, input_features, discrete
        Each input's name, the feature or component that it belongs to, and whether it has only a few values.
    taming
        Shape (3, columns), as `taming_of` gives it; None if there is no marker to tame.
    """

    scale: Scale
    nuisance: Nuisance
    features: list[str]
    levels: list[str | None]
    is_gene: Array
    effects: Array
    fill: Array
    shift: Array
    spread: Array
    deviation: Array
    projection: Array | None
    inputs: list[str]
    input_features: list[str]
    discrete: Array
    taming: Array | None = None

    def encoded(self, features: Features, rows: Array, row_factors: Array | None = None) -> Array:
        """The columns on the training scale, matched by name; an absent feature is missing."""
        at = features.positions(self.features)
        values = take(features.values, rows, at)
        values[:, at < 0] = np.nan
        factors = self.scale.row_factors(features, rows) if row_factors is None else row_factors
        values = _encode(values, features, self.features, self.levels, self.is_gene, self.scale, factors)
        if self.taming is not None:
            take_logs(values, self.taming[2])
        return values

    def apply(self, cohort: Cohort, rows: Array, keep_missing: bool = False) -> Array:
        """The model's inputs for some rows. Each row's result depends on that row alone."""
        design = self.nuisance.design(cohort.samples.iloc[rows])
        return self.finish(self.encoded(cohort.features, rows), design, keep_missing)

    def finish(self, encoded: Array, design: Array, keep_missing: bool = False) -> Array:
        """The model's inputs from encoded columns and their design matrix."""
        if self.taming is not None:
            encoded = encoded.clip(*self.taming[:2])
        values = encoded - (self.effects.T @ design.T.astype(np.float32)).T
        missing = np.isnan(values)
        if missing.any():
            values = np.where(missing, self.fill, values)
        values = (values - self.shift) / self.spread
        if self.projection is not None:
            return values @ self.projection
        return np.where(missing, np.nan, values) if keep_missing else values

    def keep(self, inputs: Array) -> Transform:
        """The transform of some inputs, in the order given."""
        projection = None if self.projection is None else self.projection[:, inputs]
        used = inputs if projection is None else np.flatnonzero(projection.any(axis=1))
        changes: dict[str, Any] = {name: getattr(self, name)[..., used] for name in _COLUMN_ARRAYS}
        changes |= {name: [getattr(self, name)[at] for at in used] for name in ("features", "levels")}
        changes |= {name: [getattr(self, name)[at] for at in inputs] for name in ("inputs", "input_features")}
        changes["taming"] = None if self.taming is None else self.taming[:, used]
        projection = None if projection is None else projection[used]
        return replace(self, discrete=self.discrete[inputs], projection=projection, **changes)

    def in_own_units(self, column: int, scaled: Array) -> Array:
        """Scaled values of one column as the input would give them, for a sample of an average batch."""
        values = scaled * self.spread[column] + self.shift[column] + self.effects[0, column]
        if self.is_gene[column]:
            return self.scale.unlogged(values)
        return values if self.taming is None else undo_log(values, self.taming[2, column])

    @property
    def numeric(self) -> Array:
        """Which columns are numbers, and not indicators."""
        return np.array([level is None for level in self.levels], dtype=bool)

    @property
    def continuous(self) -> Array:
        """The columns that harmonising may move: the genes or, if there are none, the markers with many values."""
        if self.is_gene.any():
            return self.is_gene
        return self.numeric & ~np.isin(self.features, np.array(self.input_features, dtype=object)[self.discrete])

    @property
    def categories(self) -> Array:
        """For each discrete input a number that those of one feature share; -1 for the others."""
        return np.where(self.discrete, pd.factorize(np.array(self.input_features, dtype=object))[0], -1)


class Corrected(NamedTuple):
    """Some `genes` on the device: their `values` (genes, rows) once `effects` (genes, terms) are gone, and their SD."""

    genes: slice
    values: Block
    effects: Block
    spread: Block


class Preprocessor:
    """Fits transforms on the training rows of one split. No other row is read.

    Attributes
    ----------
    solver
        Shape (terms, rows): what gives the effects of the `nuisance` from a column's training values.
    """

    def __init__(
        self,
        cohort: Cohort,
        rows: Array,
        scale: str = "auto",
        scaling: str = "standard",
        correct_markers: bool = True,
        tame: bool = True,
    ) -> None:
        self._features, self._rows = cohort.features, rows
        self._minmax = scaling == "minmax"
        self._correct_markers, self._tame = correct_markers, tame
        samples = cohort.samples.iloc[rows]
        self.scale = Scale.fit(self._features, rows, scale, cohort.y[rows])
        self._row_factors = self.scale.row_factors(self._features, rows)
        self.scale = self.scale.blind_to_depth(self._row_factors, cohort.y[rows])
        technical = technical_variables(cohort, rows, self.scale)
        names = dict.fromkeys([*technical, *cohort.removed.values()])
        self.nuisance = replace(Nuisance.fit(samples, names, groups=cohort.groups[rows]), technical=technical)
        design = self.nuisance.design(samples)
        self._design = design.astype(np.float32)
        self.solver = np.linalg.pinv(design, rtol=1e-8).astype(np.float32)

    def corrected_genes(self, order: Array | slice = slice(None)) -> Iterator[Corrected]:
        """Yield the training rows, in some `order`, of a few genes at a time, without the cost of their transforms."""
        rows, solver, design = self._rows[order], to_device(self.solver.T[order]), to_device(self._design[order].T)
        factors = None if self._row_factors is None else to_device(self._row_factors[order].T)
        for chunk in device.chunks(len(rows), self._features.gene_count):
            block = self.scale.logged(device.gather(self._features.values, rows, chunk), factors)
            xp, effects = device.namespace(block), block @ solver
            if xp.isnan(effects).any():
                block = device.to_host(block)
                effects, block = to_device(self._remove_effects(block.T, True, order)[0].T), to_device(block)
            else:
                block = device.subtract_product(block, effects, design)
            spread = xp.sqrt(xp.linalg.vecdot(block, block) / len(self._rows))
            constant = spread**2 <= _ROUNDING**2 * xp.linalg.vecdot(effects, effects)
            block[constant], spread[constant] = 0, xp.inf
            yield Corrected(chunk, block, effects, spread)

    def fit(self, at: Array) -> tuple[Transform, Array]:
        """The transform of the features at some positions, and the training inputs. Constants are dropped."""
        transform, x = self.fit_columns(at)
        if not (varying := transform.deviation > 0).all():
            transform, x = transform.keep(np.flatnonzero(varying)), x[:, varying]
        return _with_components(transform, x, self._features) if self._features.reductions else (transform, x)

    def fit_columns(self, at: Array) -> tuple[Transform, Array]:
        """As `fit`, with constants kept as zeros, and no principal components."""
        features = self._features
        levels: list[str | None] = [None] * len(at)
        if features.levels and len(at) and at.max() >= features.gene_count:
            pairs = [(column, level) for column in at for level in self._indicated(column)]
            at, levels = np.array([pair[0] for pair in pairs], dtype=int), [pair[1] for pair in pairs]
        names, is_gene = features.names[at].tolist(), at < features.gene_count
        x = _encode(
            take(features.values, self._rows, at), features, names, levels, is_gene, self.scale, self._row_factors
        )
        discrete, fill = np.zeros(len(at), dtype=bool), np.zeros(len(at), dtype=np.float32)
        for column in np.flatnonzero(~is_gene):
            values, counts = np.unique(x[~np.isnan(x[:, column]), column], return_counts=True)
            if 0 < len(values) <= MOST_DISCRETE_VALUES:
                discrete[column], fill[column] = True, values[counts.argmax()]
        tamed = ~is_gene & ~discrete & self._tame
        if self.nuisance.numeric and tamed.any():  # what is left of a removed covariate must stay nothing
            tamed[tamed] = np.abs(correlations(mean_filled(x[:, tamed]), self._design)).max(axis=1) < 0.9999
        taming = _tame(x, tamed)
        effects, deviation, missing = self._remove_effects(x, is_gene | (~discrete & self._correct_markers))
        fill = np.where(discrete, fill - effects[0], 0)
        if missing is not None:
            np.copyto(x, fill, where=missing)
        shift = x.min(axis=0) if self._minmax else np.zeros_like(fill)
        spread = x.max(axis=0) - shift if self._minmax else _root_mean_square(x)
        constant = spread <= _ROUNDING * np.maximum(np.abs(effects[0]), deviation)
        spread[constant], deviation[constant] = np.inf, 0
        if self._minmax:
            x -= shift
        x /= spread
        inputs = [name if level is None else f"{name}={level}" for name, level in zip(names, levels, strict=True)]
        fitted = (effects, fill, shift, spread, deviation)
        return Transform(
            self.scale, self.nuisance, names, levels, is_gene, *fitted, None, inputs, names, discrete, taming
        ), x

    def _remove_effects(
        self, x: Array, corrected: Array | bool, order: Array | slice = slice(None)
    ) -> tuple[Array, Array, Array | None]:
        """Subtract means and nuisance effects in place. Return them, the SD before, and where values are missing."""
        mean = x.mean(axis=0)
        missing = np.isnan(x) if np.isnan(mean).any() else None
        if missing is not None:
            mean = column_means(x)
            np.copyto(x, mean, where=missing)
        x -= mean
        deviation = _root_mean_square(x)
        effects = np.zeros((len(self.solver), x.shape[1]), dtype=np.float32)
        # A gap filled with the overall mean drags its batch's mean; refitting lets go of it.
        for _ in range(0 if len(effects) == 1 else 1 if missing is None else 5):
            step = (self.solver[:, order] @ x) * corrected
            x -= (step.T @ self._design[order].T).T
            effects += step
            if missing is not None:
                x[missing] = 0
        effects[0] += mean
        return effects, deviation, missing

    def _indicated(self, column: int) -> list[str | None]:
        """The categories that get an indicator: all that training rows show, but the commonest."""
        levels = self._features.levels.get(self._features.names[column])
        if levels is None:
            return [None]
        codes = self._features.values[self._rows, column]
        counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=1)
        return [levels[code] for code in np.flatnonzero(counts) if code != counts.argmax()]


def _tame(x: Array, continuous: Array) -> Array | None:
    """Tame some columns in place, and return how."""
    if not continuous.any():
        return None
    taming = np.tile(np.array(UNTAMED, dtype=np.float32)[:, None], x.shape[1])
    taming[:, continuous] = np.transpose([taming_of(x[:, column]) for column in np.flatnonzero(continuous)])
    take_logs(x, taming[2])
    np.clip(x, *taming[:2], out=x)
    return taming


def _root_mean_square(x: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))


def _encode(
    values: Array,
    features: Features,
    names: list[str],
    levels: list[str | None],
    is_gene: Array,
    scale: Scale,
    row_factors: Array | None,
) -> Array:
    if scale.changes_values:
        values[:, is_gene] = scale.logged(values[:, is_gene], row_factors)
    for column, level in enumerate(levels):
        if level is not None:
            known = [name.casefold() for name in features.levels.get(names[column], [])]
            code = known.index(level.casefold()) if level.casefold() in known else -1
            values[:, column] = np.where(np.isnan(values[:, column]), np.nan, values[:, column] == code)
    return values


def _with_components(transform: Transform, x: Array, features: Features) -> tuple[Transform, Array]:
    """Replace the members of each reduced group by their leading principal components, with unit variance."""
    reductions = features.reductions
    members = {group: np.isin(transform.features, found) for group, (found, _) in reductions.items()}
    direct = np.flatnonzero(~np.any(list(members.values()), axis=0) | np.isin(transform.features, features.also_raw))
    blocks, names = [np.eye(x.shape[1], dtype=np.float32)[:, direct]], []
    for group, used in members.items():
        _, singular, axes = np.linalg.svd(x[:, used] - x[:, used].mean(axis=0), full_matrices=False)
        axes = axes[: min(reductions[group][1], int((singular > 1e-4 * singular.max(initial=0)).sum()))]
        axes = axes * np.sign(axes.sum(axis=1, keepdims=True) + 1e-12)  # the same way up in every resplit
        blocks.append(np.zeros((x.shape[1], len(axes)), dtype=np.float32))
        blocks[-1][used] = axes.T * len(x) ** 0.5 / singular[: len(axes)]
        names += [f"{group}/PC{number + 1}" for number in range(len(axes))]
    projection = np.hstack(blocks)
    reduced = replace(
        transform,
        projection=projection,
        inputs=[transform.inputs[at] for at in direct] + names,
        input_features=[transform.input_features[at] for at in direct] + names,
        discrete=np.r_[transform.discrete[direct], np.zeros(len(names), dtype=bool)],
    )
    return reduced, x @ projection
