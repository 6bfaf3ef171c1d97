"""Which column of a sample sheet is the subject, the batch, the age and so on."""

import re
from dataclasses import dataclass

import pandas as pd

from staging.core.errors import InputError, some
from staging.core.settings import Data
from staging.data.cohort.labels import names_stages
from staging.data.cohort.markers import among
from staging.data.cohort.request import Request
from staging.data.cohort.stages import stage_of
from staging.data.files.cells import categories, is_missing, text_cells, try_numbers, typed
from staging.data.files.names import find, plain, require

SAMPLE_IDS = ("sample_id", "geo_accession", "sample_geo_accession", "sample", "sample_name", "id", "", "Unnamed: 0")
USUAL_NAMES = {
    "subject_id": (
        *("subject_id", "PTID", "subject", "patient_id", "participant_id", "person_id", "donor_id"),
        *("individual_id", "RID"),
    ),
    "batch": ("batch", "batch_id", "plate", "plate_id", "Affy Plate"),
    "site": ("site", "site_id", "centre", "center"),
    "age": ("age", "age_at_draw", "age (years)", "age (yrs)", "age_at_visit"),
    "sex": ("sex", "gender", "PTGENDER", "male", "female"),
    "apoe4": ("apoe4", "apoe_e4", "apoe_status", "apoe_genotype", "apoe", "genotype"),
    "education": ("education", "PTEDUCAT", "years_of_education"),
    "ethnicity": ("ethnicity", "PTETHCAT"),
    "race": ("race", "PTRACCAT"),
    "rin": ("RIN", "rna_integrity_number"),
    "phase": ("phase", "COLPROT"),
}
_LABEL_NAMES = ("status", "diagnosis", "dx")
_NUMERIC = ("age", "education", "rin")
_RESERVED = (
    *(*USUAL_NAMES, "label", "label_source", "time", "event", "free", "person", "split_group", "sample_id", "score"),
    *("weight", "simulated"),
)
_NEVER_FEATURES = ("subject_id", "rin", "phase")
# Names only spare the user a question. A column that they miss is judged by its values, in `checks`.
_NUMBERED = r"(id|no|nr|num|number|name|code|barcode)?"
_TECHNICAL_NAMES = {
    "batch": rf".*(batch|plate|chip|flowcell){_NUMBERED}|(slide|sentrix|lane|scanner|(seq(uencing)?)?run){_NUMBERED}",
    "site": r"(collection|recruit(ment|ing)|study|clinical|source)?"
    rf"(site|cent(re|er)|cohort|hospital|clinic|institution|lab(oratory)?|dataset){_NUMBERED}|study(name)?",
}
_BOOKKEEPING = (
    r"unnamed0|title|(sample)?geoaccession|(sample|subject|patient|participant|image|record)?u?id|rid|ptid"
    r"|viscode2?|origprot|dx(bl)?"
)


@dataclass(frozen=True)
class Roles:
    """The source's column for each role, the role of each covariate, and which roles are technical variables."""

    columns: dict[str, str]
    covariates: dict[str, str]
    technical: list[str]

    @classmethod
    def of(cls, sheet: pd.DataFrame, request: Request) -> Roles:
        """Take the columns that the user named, and find the others by their usual names."""
        data = request.data
        label = find(sheet, data.label) if data.label else None
        named = {
            role: choice and require(sheet, choice, f"data.{option}")
            for role, option in (("subject_id", "subject"), ("batch", "batch"), ("site", "site"))
            if (choice := getattr(data, option)) != "auto"
        }
        further = [require(sheet, name, "data.technical") for name in data.technical]
        spoken_for = {label, *named.values(), *further, *among(sheet, data.exclude)}
        others = [name for name in sheet if name not in spoken_for]
        kept = among(sheet, data.keep)
        guessed = [name for name in others if name not in kept]
        found = {
            role: find(guessed if role in (*_NEVER_FEATURES, *_TECHNICAL_NAMES) else others, *names)
            for role, names in USUAL_NAMES.items()
        } | named
        for role, pattern in _TECHNICAL_NAMES.items():
            alike = [name for name in guessed if re.fullmatch(pattern, plain(name)) and _names_batches(sheet[name])]
            if alike and named.get(role, True) is not None:  # null turns the guessing off
                found[role] = found[role] or alike[0]
                further += [name for name in alike if name != found[role]]
        columns = {role: name for role, name in found.items() if name is not None}
        columns |= {_own_role(name): name for name in further if name not in columns.values()}
        role_of = {name: role for role, name in columns.items()}
        technical = [role for role, name in columns.items() if role in _TECHNICAL_NAMES or name in further]
        covariates = {}
        for option, names in (("data.covariates", data.covariates), ("preprocess.remove", request.removed)):
            for name in names:
                column = columns.get(name) or require(sheet, name, option)
                if column == label or plain(column) == "label":
                    raise InputError(f"{option} names the label. Covariates must not depend on it.")
                covariates[name] = role_of.get(column) or _own_role(column)
                columns[covariates[name]] = column
        return cls(columns, covariates, technical)

    def describe(self, sheet: pd.DataFrame, data: Data, notes: list[str]) -> pd.DataFrame:
        """The sheet's known columns under their standard names."""
        samples = pd.DataFrame(index=sheet.index)
        for role, name in self.columns.items():
            column = sheet[name]
            column = column.mask(is_missing(column, data.missing)) if data.missing else column
            if role == "subject_id":
                samples[role] = text_cells(column)
            elif role in self.technical:
                samples[role] = categories(column)
            elif role == "sex":
                samples[role] = _sex(column)
            elif role == "apoe4":
                samples[role] = _apoe4_count(column)
            elif role in _NUMERIC:
                samples[role], stray = try_numbers(text_cells(column).str.rstrip("+ yearsYEARS"), data.missing)
                if len(stray):
                    notes.append(
                        f"'{name}' is not a number in {len(stray)} of {len(column)} rows, which count as unknown."
                    )
            elif role in USUAL_NAMES or find(data.categorical, name):
                samples[role] = categories(column, data.missing)
            else:
                samples[role] = typed(column, data.missing)
        own_id = pd.Series(sheet.index, sheet.index, dtype=object)
        subject = samples.pop("subject_id") if "subject_id" in samples else own_id
        samples = samples.loc[:, [samples[name].notna().any() or name in self.covariates.values() for name in samples]]
        samples.insert(0, "subject_id", subject.where(subject.notna(), own_id))
        return samples

    def is_feature(self, name: str) -> bool:
        """Whether a column may be a feature by default; identifiers and technical columns may not."""
        technical = (self.columns.get(role) for role in (*_NEVER_FEATURES, *self.technical))
        return bool(name) and name not in technical and not re.fullmatch(_BOOKKEEPING, plain(name))


def sheet_names(request: Request) -> list[str]:
    """Names that, in an expression table, describe a sample and are not genes."""
    data = request.data
    named = (data.label, data.id, data.subject, data.batch, data.site, data.time, data.event, data.event_time)
    usual = (name for names in USUAL_NAMES.values() for name in names if name != "apoe")  # APOE is a gene
    return ["label", *_LABEL_NAMES, *usual, *filter(None, named), *data.technical, *data.covariates, *request.removed]


def label_column(sheet: pd.DataFrame, named: str | None) -> str:
    """The column of labels: the one named, `label`, or the only one that holds stages."""
    if match := find(sheet, named or "label"):
        return match
    evident = [] if named else [name for name in sheet if names_stages(sheet[name])]
    if not named and not evident:  # one of several cohorts may have a single stage
        evident = [name for name in sheet if sheet[name].nunique() == 1 and stage_of(sheet[name].dropna().iloc[0])]
        evident = [name for name in evident if find([name], *_LABEL_NAMES)]
    if usual := evident[0] if len(evident) == 1 else find(evident, *_LABEL_NAMES):
        return usual
    few = [name for name in sheet if 1 < sheet[name].nunique() <= 12] or list(sheet)
    listing = "".join(f"\n  {name}: {some(sheet[name].dropna().unique(), 6)}" for name in few[:25])
    problem = f"The label column '{named}' is absent" if named else "The label is not evident"
    raise InputError(f"{problem}. Name it with data.label, or give a sheet with data.samples. There are:{listing}")


def _own_role(column: str) -> str:
    return f"{column}_" if column in _RESERVED else column


def _names_batches(column: pd.Series) -> bool:
    """Whether a column holds names or whole numbers that samples share, unlike a measurement."""
    return column.nunique() <= 0.75 * column.count() and not (try_numbers(column)[0] % 1 > 0).any()


def _sex(column: pd.Series) -> pd.Series:
    spelling = {"f": "female", "woman": "female", "m": "male", "man": "male"}
    name = plain(column.name)
    if name in ("male", "female"):
        other = "female" if name == "male" else "male"
        spelling |= {"1": name, "true": name, "yes": name, "0": other, "false": other, "no": other}
    return categories(column).map(lambda value: spelling.get(value.lower(), value.lower()), na_action="ignore")


def _apoe4_count(column: pd.Series) -> pd.Series:
    def count(value: str) -> float | None:
        if value in ("0", "1", "2"):
            return None if plain(column.name) in ("genotype", "apoe") else float(value)
        alleles = re.fullmatch(r"(?:apoe)?[e\u03b5]?([234])[e\u03b5]?([234])", plain(value))
        return float(alleles.groups().count("4")) if alleles else None

    return text_cells(column).map(count, na_action="ignore").astype(float)
