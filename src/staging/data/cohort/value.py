"""What a reader returns (Records), and what a study runs on (Cohort)."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from staging.core.arrays import Array, take
from staging.core.storage import digest
from staging.data.files.file import File
from staging.data.files.matrix import Matrix


@dataclass
class Origin:
    """Where a cohort came from, and what was noticed while reading it."""

    name: str
    simulated: bool = False
    tissue: str | None = None
    checksums: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    marker_genes: dict[str, list[str]] | None = None

    def read(self, file: File) -> File:
        """Record a file as an input."""
        self.checksums[file.name] = file.checksum()
        return file


@dataclass(frozen=True)
class Records:
    """Samples as a source describes them, before a task chooses people and labels.

    Attributes
    ----------
    sheet
        One row a sample or visit, indexed by sample id, with the source's own column names.
    genes
        Expression with samples in rows, which may be more than the sheet's.
    markers
        The columns of the sheet that may become clinical features.
    excluded
        The reason for each sample that the source could not describe.
    history
        `subject_id, time, diagnosis` for every visit, where the sheet does not hold them all.
    ids_given
        False where the ids only count the rows of a file.
    roles_known
        True where the source says what each column means, so that none has to be judged by its values.
    subjects
        Each row's person, which is filled in before a task sees the records.
    """

    sheet: pd.DataFrame
    origin: Origin
    genes: Matrix | None = None
    markers: tuple[str, ...] = ()
    excluded: dict[str, str] = field(default_factory=dict)
    history: pd.DataFrame | None = None
    ids_given: bool = True
    roles_known: bool = False
    subjects: pd.Series | None = None


@dataclass(frozen=True, eq=False)
class Features:
    """Values of shape (samples, features), column-major float32, with genes before markers.

    Attributes
    ----------
    table
        Indexed by feature name: `symbol`, `entrez`, and the flags `gene` and `control`.
    levels
        The names of the categories of each text feature, whose values are positions in that list.
    reductions
        For each group that enters as principal components: its members, and the number of components.
    also_raw
        Members of those groups that enter as themselves too.
    """

    values: Array
    table: pd.DataFrame
    levels: dict[str, list[str]] = field(default_factory=dict)
    reductions: dict[str, tuple[list[str], int]] = field(default_factory=dict)
    also_raw: tuple[str, ...] = ()

    @classmethod
    def from_columns(cls, columns: pd.DataFrame) -> Features:
        """Markers from numeric and text columns."""
        names = sorted(columns)
        values = np.empty((len(columns), len(names)), dtype=np.float32, order="F")
        levels = {}
        for at, name in enumerate(names):
            column = columns[name]
            if not pd.api.types.is_numeric_dtype(column):
                codes, found = pd.factorize(column, sort=True)
                column, levels[name] = np.where(codes < 0, np.nan, codes), list(found)
            values[:, at] = column
        blank = {"symbol": "", "entrez": "", "gene": False, "control": False}
        return cls(values, pd.DataFrame(blank, pd.Index(names, dtype=object)), levels)

    @cached_property
    def names(self) -> Array:
        """The feature names."""
        return self.table.index.to_numpy(object)

    @cached_property
    def gene_count(self) -> int:
        """How many leading columns are expression."""
        return int(self.table["gene"].sum())

    @cached_property
    def genes(self) -> list[str]:
        """The names of the expression columns."""
        return list(self.names[: self.gene_count])

    @cached_property
    def markers(self) -> list[str]:
        """The names of the other columns."""
        return list(self.names[self.gene_count :])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any value or name."""
        return digest(self.values, self.names.tolist(), self.gene_count, self.levels, self.reductions, self.also_raw)

    def positions(self, names: Collection[str]) -> Array:
        """The column of each name, or -1."""
        return self.table.index.get_indexer(pd.Index(list(names), dtype=object))

    def only(self, names: Collection[str]) -> Features:
        """Some features, in their order here. An unbroken run of columns shares this memory."""
        at = np.unique(self.positions(names))
        unbroken = len(at) and at[-1] - at[0] + 1 == len(at)
        values = self.values[:, at[0] : at[-1] + 1] if unbroken else self.values.T[at].T
        table = self.table.iloc[at]
        levels = {name: found for name, found in self.levels.items() if name in table.index}
        reductions = {group: rule for group, rule in self.reductions.items() if set(rule[0]) <= set(names)}
        return Features(values, table, levels, reductions, self.also_raw)

    def column(self, name: str) -> pd.Series:
        """One feature as numbers or as the names of its categories."""
        values = pd.Series(self.values[:, self.table.index.get_loc(name)], dtype=float)
        return values.map(dict(enumerate(self.levels[name]))).astype(object) if name in self.levels else values


@dataclass(frozen=True, eq=False)
class Cohort:
    """The people of a study, in an order that does not depend on that of the files.

    Attributes
    ----------
    samples
        Indexed by sample id: `subject_id`, `label`, and those of the known columns (`age`, `batch`, ...) that
        the source has. A censored person has no label.
    classes
        In order of severity where `ordered`.
    covariates
        The columns of `samples` that association tests adjust for.
    removed
        The column of `samples` for each name in `preprocess.remove`.
    technical
        The columns of `samples` that say where or with which others a sample was measured, such as batch and site.
    subject_column
        The source's name for the column that gave `subject_id`, if one did.
    outcome_columns
        The source's columns that tell the outcome.
    horizon
        For a time to an event, the years within which it counts; `samples` then has `time` and `event`.
    unit
        The column of `samples` whose values are held out one at a time, and scored apart.
    log_units
        Where genes are z-scores within each cohort: the cohorts' average mean and SD of each, of shape (2, genes).
    """

    features: Features
    samples: pd.DataFrame
    origin: Origin
    classes: Sequence[str] = ()
    ordered: bool = False
    covariates: Sequence[str] = ()
    removed: dict[str, str] = field(default_factory=dict)
    excluded: dict[str, str] = field(default_factory=dict)
    technical: Sequence[str] = ()
    subject_column: str | None = None
    outcome_columns: Sequence[str] = ()
    horizon: float | None = None
    unit: str | None = None
    log_units: Array | None = None

    @cached_property
    def y(self) -> Array:
        """The position of each label among the classes, or -1 for a censored person."""
        return pd.Index(list(self.classes), dtype=object).get_indexer(self.samples["label"].astype(object))

    @property
    def positive_classes(self) -> range:
        """The positions of the classes to set against the rest. Of two in a known order, that is the affected one."""
        return range(len(self.classes) == 2 and self.ordered, len(self.classes))

    @cached_property
    def labelled(self) -> Array:
        """The rows that have a label."""
        return np.flatnonzero(self.y >= 0)

    @cached_property
    def people(self) -> Array:
        """A number for each row; rows of one person, and duplicates, share it."""
        return pd.factorize(self.samples.get("person", self.samples["subject_id"]))[0]

    @cached_property
    def groups(self) -> Array:
        """A number for each row, shared by rows that no split may part: a person's, or a tiny batch's."""
        return pd.factorize(self.samples["split_group"])[0] if "split_group" in self.samples else self.people

    @cached_property
    def units(self) -> Array:
        """Each row's value of `unit`; all are alike where there is none."""
        return self.samples[self.unit].to_numpy(str) if self.unit in self.samples else np.full(len(self.samples), "")

    @cached_property
    def one_row_each(self) -> Array:
        """The first labelled row of each person in each of their classes."""
        rows = self.labelled
        return rows[np.sort(np.unique(self.people[rows] * len(self.classes) + self.y[rows], return_index=True)[1])]

    @property
    def people_count(self) -> int:
        """How many people have a label."""
        return len(np.unique(self.people[self.labelled]))

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that a fit can see."""
        sheet = pd.util.hash_pandas_object(self.samples).to_numpy()
        return digest(self.features.fingerprint, sheet, list(self.samples), list(self.classes), self.technical)

    def known(self, *columns: str) -> list[str]:
        """Those of some sample columns that are present and vary."""
        return [name for name in dict.fromkeys(columns) if name in self.samples and self.samples[name].nunique() > 1]

    def in_new_batches(self) -> Cohort:
        """The cohort as a model from elsewhere must see it: another lab's plate 1 is not that model's plate 1."""
        return replace(self, samples=self.samples.drop(columns=list(self.technical), errors="ignore"), technical=())

    def in_log_units(self) -> Cohort:
        """With z-scores put back on a common log scale, on which fold changes mean something."""
        if self.log_units is None:
            return self
        values, (mean, spread) = self.features.values.copy(order="F"), self.log_units
        values[:, : len(mean)] *= spread
        values[:, : len(mean)] += mean
        return replace(self, features=replace(self.features, values=values), log_units=None)

    def at(self, rows: Array) -> Cohort:
        """Some of the samples."""
        features = replace(self.features, values=take(self.features.values, rows, slice(None)))
        return replace(self, features=features, samples=self.samples.iloc[rows])

    def with_features(self, features: Features) -> Cohort:
        """The same people with other features."""
        return replace(self, features=features)

    def only(self, names: Collection[str]) -> Cohort:
        """The same people with some of the features."""
        return self.with_features(self.features.only(names))
