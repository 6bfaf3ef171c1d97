"""A methods paragraph written from what a run did."""

from collections.abc import Iterator

from staging.report.summary import arm_title, arms
from staging.run.folder import Run

_Sentences = Iterator[str]


def methods_paragraph(run: Run) -> str:
    """Text for a manuscript."""
    parts = (_people, _labels, _splits, _preparation, _selection_and_model, _scoring, _comparison, _genes, _software)
    return " ".join(sentence for part in parts for sentence in part(run) if sentence)


def _people(run: Run) -> _Sentences:
    record, kinds = run.record, {"genes": "expression features", "markers": "clinical markers"}
    counts = ", ".join(f"{count:,} {name}" for name, count in record["samples"].items())
    features = " and ".join(f"{count:,} {kinds[kind]}" for kind, count in record["features"].items() if count)
    warning = "SIMULATED data: " if record["simulated"] else ""
    yield (
        f"We analysed {warning}{sum(record['samples'].values()):,} samples ({counts}; {record['source']}) from "
        f"{record['people']:,} people, with {features}."
    )
    if sum(record["samples"].values()) > record["people"] and "external" not in record:
        yield "All samples of a person stayed on one side of every split."
    if any(finding["check"] == "tiny batches" for finding in record["checks"]):
        yield "Batches too small to correct were each held out whole."


def _labels(run: Run) -> _Sentences:
    yield run.record["methods"]["task"]


def _splits(run: Run) -> _Sentences:
    if external := run.record.get("external"):
        model = "final model" if external["mode"] == "frozen" else "pipeline, refitted on the shared features,"
        yield (
            f"This cohort was used only to test the {model} of a study on {external['trained_on']}; features were "
            f"matched by {external['matched_by']}."
        )
        if external["harmonised"]:
            yield "Its features were given the training means and SDs, without its labels."
        return
    split, repeats = run.settings.split, run.settings.resplits
    held = f"{split.test_size:.0%} of people" if split.test_size < 1 else f"{split.test_size:.0f} people"
    schemes = {
        "resplit": f"{repeats} stratified resplit{'s, each' * (repeats > 1)} holding out {held}",
        "kfold": f"{f'{repeats} repeats of ' * (repeats > 1)}stratified {split.folds}-fold cross-validation by person",
        "leave_two_out": "leaving out two people at a time",
        "leave_batch_out": "leaving out one batch at a time",
        "leave_site_out": "leaving out one site at a time",
    }
    yield f"Performance was estimated by {schemes[split.scheme]}."


def _preparation(run: Run) -> _Sentences:
    yield run.record["scale"]
    preprocess = run.settings.preprocess
    removed = list(dict.fromkeys([*run.record["corrected"], *preprocess.remove]))
    correction = f"{', '.join(removed)} effects were regressed out without the label, " if removed else ""
    scaling = "standardised" if preprocess.scaling == "standard" else "scaled to the range 0 to 1"
    yield (
        f"Using training rows alone, missing values were imputed by the mean or mode, {correction}and features were "
        f"{scaling}."
    )
    for name in dict.fromkeys(run.settings.named_groups):
        if (group := run.settings.groups.get(name)) and group.components:
            yield f"The markers of {name} entered as {group.components} principal components of the training rows."


def _selection_and_model(run: Run) -> _Sentences:
    yield run.record["methods"]["selection"]
    yield run.record["methods"]["model"]


def _scoring(run: Run) -> _Sentences:
    interval = "the Nadeau-Bengio correction for overlapping resplits"
    if run.record["overlap"] is None:
        widened = ", with its variance doubled to allow for overlapping training sets"
        interval = "a bootstrap of people" + (widened if run.record.get("bootstrap_widened") else "")
    baselines = "; ".join(arm_title(arm) for arm in arms(run, "baseline"))
    yield "The predicted class was the one most raised above its prevalence."
    scores = "are means over all held-out sets"
    if "external" in run.record:
        scores = "are those of this cohort"
    elif "fold" in run.predictions:
        repeats = run.predictions["resplit"].nunique()
        scores = "were computed on the pooled predictions of all folds" + f", as a mean over {repeats} repeats" * (
            repeats > 1
        )
    elif run.settings.resplits == 1:
        scores = "are those of the one held-out set"
    yield (
        f"Scores {scores}, with 95% intervals from {interval}, and were compared on the same "
        f"splits with these baselines: {baselines}."
    )
    if test := run.metrics.get("permutation"):
        count = len(test["null"])
        yield f"The whole pipeline was repeated on {count} permutations of the labels, by person and within batch."


def _comparison(run: Run) -> _Sentences:
    if (grid := run.optional_table("comparison/grid")).empty:
        return
    axes = {"markers": "marker sets", "model": "models", "selection": "selection methods"}
    compared = [
        f"{len(values)} {title} ({'; '.join(values)})"
        for column, title in axes.items()
        if len(values := grid[column].unique()) > 1
    ]
    if compared:
        yield (
            f"On the same people and splits we compared {' by '.join(compared)}; paired differences in AUC were "
            "corrected in the same way, and their p values adjusted by the Benjamini-Hochberg method."
        )


def _genes(run: Run) -> _Sentences:
    if genes := run.record.get("genes"):
        adjusted = f", adjusted for {', '.join(genes['adjusted_for'])}" if genes["adjusted_for"] else ""
        test, rule = "differences between classes", ""
        if "hidden_factors" in genes:
            pairs = run.record["ordered"] and len(run.classes) > 2
            test = "a linear trend and each pair of stages (weighted Bonferroni)" if pairs else test
            test += " by moderated t statistics (Smyth 2004)"
            if count := genes["hidden_factors"]:
                adjusted += (
                    f", allowing for {count} hidden factors by robust regression of effects on loadings (Wang 2017)"
                )
        elif run.record["ordered"]:  # format 1
            test, rule = "a linear trend with stage", " and held-out SHAP values did not contradict its direction"
        unit = "the mean of each person's samples" if genes.get("averaged") else "one sample a person"
        design = f"within people, on {unit} in each class" if genes.get("paired") else f"on {unit}"
        if genes.get("incomplete"):
            design += f" ({genes['tested_samples']:,} with known {' and '.join(genes['incomplete'])})"
        yield (
            f"Every probe was tested for {test} {design}{adjusted}, and was listed if its "
            f"Benjamini-Hochberg q was at most 0.05{rule}."
        )


def _software(run: Run) -> _Sentences:
    yield f"Analyses used ad-staging {run.record['versions'].get('ad-staging', '')}, with seed {run.settings.seed}."
