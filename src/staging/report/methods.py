"""The methods of a manuscript, written from what a run did."""

from collections.abc import Iterator
from typing import Any

from staging.core.errors import counted, joined
from staging.core.storage import read_json
from staging.report.aggregates import Aggregates, without_small_counts
from staging.report.grid import set_name, sets_of
from staging.report.items import Section, item, text
from staging.report.names import group_name, method_name, variable_name
from staging.report.references import cited
from staging.report.summary import arm_title, arms, prose
from staging.run.folder import Run

type _Sentences = Iterator[str]
_SCALES = {
    "log": "Expression values were already on a log scale",
    "intensity": "Expression intensities were transformed by a generalised base-2 logarithm",
    "counts": "Expression counts were transformed by a generalised base-2 logarithm",
}
_HARMONISED = (
    "{} given the means and SDs expected of training samples with the same mix of classes, which was estimated "
    "without labels where the classes separated well enough."
)


def methods_paragraph(run: Run) -> str:
    """Text for a manuscript, with the numbers of its references."""
    return "\n\n".join(_written(run)[0])


def _written(run: Run) -> tuple[list[str], list[str]]:
    topics = (
        (_people, _splits),
        (_preparation, _selection_and_model),
        (_scoring, _comparison, _explanation),
        (_genes,),
        (_software,),
    )
    paragraphs = [prose(" ".join(filter(None, (one for part in parts for one in part(run))))) for parts in topics]
    if isinstance(run, Aggregates):
        paragraphs = list(map(without_small_counts, paragraphs))
    return cited(filter(None, paragraphs))


def _people(run: Run) -> _Sentences:
    record, kinds = run.record, {"genes": "expression feature", "markers": "clinical marker"}
    counts = joined(f"{count:,} {name}" for name, count in record["samples"].items())
    features = joined(counted(count, kinds[kind]) for kind, count in record["features"].items() if count)
    samples = sum(record["samples"].values())
    yield "All data were SIMULATED." * record["simulated"]
    yield f"We analysed {features} in {samples:,} samples ({counts}) from {record['people']:,} people."
    yield f"The source was {'the ' * record['source'].startswith('simulated')}{record['source']}."
    yield record["methods"]["task"]
    if samples > record["people"] and "external" not in record:
        yield "All samples of a person stayed on one side of every split."
    if any(finding["check"] == "tiny batches" for finding in record["checks"]):
        yield "Batches too small to correct were each held out whole."


def _splits(run: Run) -> _Sentences:
    if external := run.record.get("external"):
        model = "final model" if external["mode"] == "frozen" else "pipeline, refitted on the shared features,"
        yield (
            f"This cohort was used only to test the {model} of a study on {external['trained_on']}; features were "
            f"matched by {external['matched_by']}."
        )
        if external["harmonised"]:
            yield _HARMONISED.format("Its features were")
        return
    split, repeats = run.settings.split, run.settings.resplits
    held = f"{split.test_size:.0%} of people" if split.test_size < 1 else counted(split.test_size, "person", "people")
    schemes = {
        "resplit": f"{repeats} stratified resplits, each holding out {held}"
        if repeats > 1
        else f"one stratified split that held out {held}",
        "kfold": f"{f'{repeats} repeats of ' * (repeats > 1)}stratified {split.folds}-fold cross-validation by person",
        "leave_two_out": "leaving out two people at a time",
        "leave_batch_out": "leaving out one batch at a time",
        "leave_site_out": f"leaving out one {'cohort' if run.settings.data.has_cohorts else 'site'} at a time",
    }
    yield f"Performance was estimated by {schemes[split.scheme]}."
    if "cohorts" in run.record and run.table("cohorts")["harmonised"].any():
        yield _HARMONISED.format("Held-out features on another scale were")


def _preparation(run: Run) -> _Sentences:
    if (scale := (run.record["genes"] or {}).get("scale")) and not run.settings.data.has_cohorts:
        yield f"{_SCALES[scale['kind']]}{', with zeros taken as missing' * scale['zeros_missing']}."
        yield "Each sample was normalised by its median ratio to a reference profile." * scale["normalised"]
    else:
        yield run.record["scale"]
    preprocess = run.settings.preprocess
    removed = joined(map(variable_name, dict.fromkeys([*run.record["corrected"], *preprocess.remove])))
    scaling = "standardised" if preprocess.scaling == "standard" else "scaled to the range 0 to 1"
    tamed = (
        preprocess.tame and run.record["features"]["markers"] and "smallest_panel" in run.record
    )  # an old run was not
    steps = [
        *["skewed markers were logged", "values over three robust SDs from the median were limited"] * bool(tamed),
        "missing values were imputed by the mean or mode",
        *[f"the effects of {removed} were regressed out without the label"] * bool(removed),
        f"features were {scaling}",
    ]
    yield f"Using the training samples alone, {joined(steps)}."
    for name in dict.fromkeys(run.settings.named_groups):
        if (group := run.settings.groups.get(name)) and group.components:
            yield (
                f"The group \u2018{group_name(run, name)}\u2019 entered as "
                f"{counted(group.components, 'principal component')} of its markers in the training samples."
            )


def _selection_and_model(run: Run) -> _Sentences:
    yield run.record["methods"]["selection"]
    yield run.record["methods"]["model"]


def _scoring(run: Run) -> _Sentences:
    interval = "the Nadeau-Bengio correction for overlapping resplits"
    if run.record["overlap"] is None:
        widened = ", with its variance doubled to allow for overlapping training sets"
        interval = "a bootstrap of people" + (widened if run.record.get("bootstrap_widened") else "")
    yield "The predicted class was the one whose probability was most raised above its prevalence."
    scores = "are means over all held-out sets"
    if "external" in run.record:
        scores = "are those of this cohort"
    elif "cohorts" in run.record:
        scores = "are means of those within the held-out cohorts"
        interval = "a bootstrap of people or a t distribution over cohorts, whichever was wider"
    elif "fold" in run.predictions:
        repeats = run.predictions["resplit"].nunique()
        mean = f", as a mean over {repeats} repeats" * (repeats > 1)
        scores = f"were computed on the pooled predictions of all folds{mean}"
    elif run.settings.resplits == 1:
        scores = "are those of the one held-out set"
    yield "The main measure was the area under the ROC curve (AUC), averaged over the classes."
    yield f"Scores {scores}, with 95% intervals from {interval}."
    yield f"The model was compared on the same people with {joined(map(arm_title, arms(run, 'baseline')))}."
    yield "Calibration was assessed by its slope and intercept, and clinical usefulness by decision curves."
    if (run.path / "cutoffs.csv").exists() and "external" not in run.record:
        yield "Cutoffs were learnt from cross-validated probabilities within each training set."
    if test := run.metrics.get("permutation"):
        count = counted(len(test["null"]), "permutation")
        yield f"The whole pipeline was repeated on {count} of the labels, by person and within batch."


def _comparison(run: Run) -> _Sentences:
    if (grid := run.optional_table("comparison/grid")).empty:
        return
    axes = {
        "marker sets": [_set_in_full(run, title, groups) for title, groups in sets_of(run).items()],
        "models": list(map(method_name, grid["model"].unique())),
        "selection methods": list(map(method_name, grid["selection"].unique())),
    }
    if compared := {title: names for title, names in axes.items() if len(names) > 1}:
        counts = joined(f"{len(names)} {title}" for title, names in compared.items())
        yield f"On the same people and splits we compared {counts}{', in every combination' * (len(compared) > 1)}."
        yield from (f"The {title} were: {'; '.join(names)}." for title, names in compared.items())
        yield (
            "Paired differences in AUC had intervals of the same kind, and their p values were adjusted by the "
            "Benjamini-Hochberg method."
        )


def _set_in_full(run: Run, title: str, groups: tuple[str, ...]) -> str:
    held, name = group_name(run, " + ".join(groups)), set_name(run, title)
    return held if held == name else f"{held}, called \u2018{name}\u2019"


def _explanation(run: Run) -> _Sentences:
    if (run.path / "explain" / "shap.parquet").exists():
        lime = ", and for a few samples also by LIME" * bool(read_json(run.path / "explain" / "lime.json"))
        yield f"Held-out predictions were explained by SHAP values{lime}."


def _genes(run: Run) -> _Sentences:
    if not (genes := run.record.get("genes")):
        return
    if genes.get("meta_analysis"):
        adjusted = joined(variable_name(name) for name in genes["adjusted_for"] if name != run.settings.split.unit)
        yield (
            "Separately from the classifier, every probe was tested within each cohort using moderated t statistics, "
            f"allowing for hidden factors{f' and {adjusted}' * bool(adjusted)}."
        )
        yield "Standardised effects were pooled by the random-effects method of DerSimonian and Laird."
        yield (
            "A probe was listed if its Benjamini-Hochberg q was at most 0.05, and its direction held at a one-sided p "
            "of 0.05 without any one cohort."
        )
    else:
        yield from _within_one_cohort(run, genes)
    if run.settings.explain.pathways:
        ranks = ", and by Mann-Whitney tests of the ranks of all genes" * run.record["ordered"]
        yield f"Pathways were tested by hypergeometric tests of each list among the measured genes{ranks}."


def _within_one_cohort(run: Run, genes: dict[str, Any]) -> _Sentences:
    test, rule = "differences between classes", ""
    if "hidden_factors" in genes:
        if run.record["ordered"] and len(run.classes) > 2:
            test = "a linear trend with stage and for differences between each pair of stages"
            test += ", combined by a weighted Bonferroni rule,"
        test += " using moderated t statistics"
    elif run.record["ordered"]:  # format 1
        test, rule = "a linear trend with stage", " and held-out SHAP values did not contradict its direction"
    yield f"Separately from the classifier, every probe was tested for {test}."
    unit = "the mean of each person's samples" if genes.get("averaged") else "one sample a person"
    design = f"compared classes within people, on {unit} in each class" if genes.get("paired") else f"used {unit}"
    if genes.get("incomplete"):
        design += f" ({genes['tested_samples']:,} with known {joined(map(variable_name, genes['incomplete']))})"
    adjusted = joined(map(variable_name, genes["adjusted_for"]))
    yield f"The tests {design}{f' and were adjusted for {adjusted}' * bool(adjusted)}."
    if count := genes.get("hidden_factors"):
        yield f"They allowed for {counted(count, 'hidden factor')} by a robust regression of effects on loadings."
    yield f"A probe was listed if its Benjamini-Hochberg q was at most 0.05{rule}."


def _software(run: Run) -> _Sentences:
    yield "The design was checked against the rules of Ansart and colleagues."
    yield f"Analyses used ad-staging {run.record['versions'].get('ad-staging', '')}, with seed {run.settings.seed}."
    yield "The accompanying checklist follows TRIPOD+AI."


@text()
def _methods(run: Run) -> list[str]:
    return _written(run)[0]


@item("references", "References")
def _references(run: Run) -> list[str]:
    return _written(run)[1]


SECTION = Section("methods", "Methods", (_methods, _references))
