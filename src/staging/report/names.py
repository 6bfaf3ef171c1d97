"""Readable names for what the run folder holds as codes."""

import re
from collections.abc import Iterable

from staging.report.marker_names import marker_name
from staging.run.folder import Run

_METHODS = {
    "mlp": "MLP ensemble",
    "logistic": "logistic regression",
    "linear": "linear panel",
    "cart": "classification tree",
    "xgboost": "XGBoost",
    "svm": "support vector machine",
    "lda": "linear discriminant",
    "cox": "Cox model",
    "som": "self-organising map",
    "bayesian_network": "Bayesian network",
    "none": "no selection",
    "sfbs": "SFBS",
    "xgboost_sfbs": "XGBoost and SFBS",
    "anova_lasso": "ANOVA and lasso",
    "fixed": "a fixed panel",
}
_GROUPS = {
    "apoe4": "APOE4",
    "vitals": "vital signs",
    "mci_stage": "MCI stage",
    "csf": "CSF",
    "fdg": "FDG PET",
    "age_sex": "age and sex",
    "amyloid_pet": "amyloid PET",
    "amyloid_tracers": "amyloid PET by tracer",
    "lumipulse_ptau217": "p-tau217 (Lumipulse)",
    "lumipulse_abeta": "Aβ42/Aβ40 (Lumipulse)",
    "lumipulse_nfl": "NfL (Lumipulse)",
    "lumipulse_gfap": "GFAP (Lumipulse)",
    "simoa_nfl": "NfL (Simoa)",
    "simoa_gfap": "GFAP (Simoa)",
    "c2n_ptau217": "p-tau217 ratio (C2N)",
    "c2n_abeta": "Aβ42/Aβ40 (C2N)",
    "thickness": "cortical thickness",
    "plasma": "plasma proteins",
    "plasma_literature": "plasma (literature)",
    "plasma_inflammation": "plasma (inflammation)",
    "plasma_metabolic": "plasma (metabolic)",
    "plasma_cardiovascular": "plasma (cardiovascular)",
    "plasma_neuro": "plasma (neural)",
    "mri": "MRI",
    "mri_normalised": "MRI volumes / ICV",
    "mri_pca": "MRI components",
    "atrophy": "atrophy rates",
}
_VARIABLES = {"apoe4": "APOE4", "rin": "RIN"}
_COMPONENT = re.compile(r"(.+)/PC(\d+)")


def capitalised(text: str) -> str:
    """With a capital first, unless the first word has a spelling of its own, as p-tau217 and mRNA do."""
    return text if re.match(r"p-tau|[a-z][A-Z]", text) else text[:1].upper() + text[1:]


def method_name(code: str) -> str:
    """A model or a selection."""
    return _METHODS.get(code, code.replace("_", " "))


def variable_name(code: str) -> str:
    """A column of the sample sheet, within a sentence."""
    return _VARIABLES.get(code, code)


def outcome_name(run: Run) -> str:
    """What is predicted."""
    if run.record["question"] != " / ".join(run.classes):
        return str(run.record["question"])
    column = run.settings.data.label
    return column if column and column != "label" else " / ".join(run.classes)


def group_name(run: Run, code: str) -> str:
    """A marker group, or the marker that stands for one; several may be joined by ` + `."""
    names = (
        _GROUPS.get(one, one.replace("_", " ")) if one in run.settings.groups else feature_names(run, [one], False)[0]
        for one in code.split(" + ")
    )
    return " + ".join(names)


def feature_names(run: Run, codes: Iterable[str], units: bool = True) -> list[str]:
    """Markers by their name and unit, and genes by their symbol, with the probe where the model uses several."""
    codes, from_adni = list(codes), run.settings.data.name in ("adni", "simulated")
    symbols = {}
    if run.record["features"]["genes"]:
        known = run.table("explain/features").dropna(subset="symbol")
        wanted = known.assign(shared=known["symbol"].duplicated(keep=False))[known["feature"].isin(codes)]
        for probe, symbol, shared in zip(wanted["feature"], wanted["symbol"], wanted["shared"], strict=True):
            symbols[probe] = gene_name(symbol, probe) if shared else symbol

    def name(code: str) -> str:
        if code in symbols:
            return str(symbols[code])
        if (component := _COMPONENT.fullmatch(code)) and component[1] in run.settings.groups:
            return f"{capitalised(group_name(run, component[1])).removesuffix(' components')} component {component[2]}"
        marker, equals, level = code.partition("=")
        readable, unit = marker_name(marker, from_adni)
        if readable == marker and not unit:
            return code
        return f"{readable}: {level}" if equals else f"{readable} ({unit})" if unit and units else readable

    return list(map(name, codes))


def gene_name(symbol: object, probe: str) -> str:
    """A symbol with its probe's id, if they differ."""
    return f"{symbol} ({probe})" if isinstance(symbol, str) and symbol not in ("", probe) else probe


def list_name(code: str) -> str:
    """A gene list, such as `ad_moderate_risk` or `higher_in_AD`."""
    if code.startswith("higher_in_"):
        return f"higher in {code.removeprefix('higher_in_')}"
    return code.removeprefix("ad_").replace("_", " ")


def shortened(text: str, most: int) -> str:
    """Text cut to some characters."""
    return text if len(text) <= most else text[: most - 1] + "\u2026"
