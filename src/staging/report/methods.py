"""A methods paragraph written from what a run did."""

from staging.report.summary import arm_title, arms
from staging.run.folder import Run

_MODELS = {
    "logistic": "ridge logistic regression",
    "cart": "a classification tree",
    "random_forest": "a random forest",
    "gradient_boosting": "gradient-boosted trees",
    "svm": "an RBF support vector machine",
    "lda": "linear discriminant analysis",
    "som": "a self-organising map",
    "bayesian_network": "a conditional Gaussian Bayesian network learnt by max-min hill climbing",
    "cox": "a ridge-penalised Cox model that kept censored people",
    "constant": "the constant prediction",
}


def methods_paragraph(run: Run) -> str:
    """Text for a manuscript."""
    versions = run.record["versions"]
    software = f"Analyses used ad-staging {versions.get('ad-staging', '')}, with seed {run.settings.seed}."
    sentences = [part(run) for part in (_people, _splits, _preparation, _selection, _model, _scoring, _genes)]
    return " ".join([*filter(None, sentences), software])


def _people(run: Run) -> str:
    record, task = run.record, run.settings.task
    counts = ", ".join(f"{count:,} {name}" for name, count in record["samples"].items())
    features = " and ".join(
        f"{count:,} {kind}"
        for kind, count in zip(("expression features", "clinical markers"), record["features"].values(), strict=True)
        if count
    )
    source = "SIMULATED data: " * record["simulated"]
    text = (
        f"We analysed {source}{sum(record['samples'].values()):,} samples from {record['people']:,} people "
        f"({counts}; {record['source']}), with {features}."
    )
    labels = {
        "conversion": (
            f" Converters had dementia within {task.horizon_years:g} years, and stable people were seen without it "
            f"at or after that time; {record['censored']:,} others were censored, and allowed for by "
            "inverse-probability weights."
        ),
        "onset": f" MCI counted only if stable for {task.horizon_years:g} years.",
        "tau": (
            " People had amyloid-positive MCI (florbetapir SUVR over 1.11), and were tau positive from in-vivo "
            "Braak stage III/IV."
        ),
    }
    return text + labels.get(task.name, "")


def _splits(run: Run) -> str:
    split, repeats = run.settings.split, run.settings.resplits
    if external := run.record.get("external"):
        model = "final model" if external["mode"] == "frozen" else "pipeline, refitted on the shared features,"
        harmonised = (
            "Its features were given the training means and SDs, without its labels." if external["harmonised"] else ""
        )
        return (
            f"This cohort was used only to test the {model} of a study on {external['trained_on']}; features were "
            f"matched by {external['matched_by']}. {harmonised}"
        ).strip()
    held = f"{split.test_size:.0%} of people" if split.test_size < 1 else f"{split.test_size:.0f} people"
    scheme = {
        "resplit": f"{repeats} stratified resplits, each holding out {held}",
        "kfold": f"{repeats} repeats of stratified {split.folds}-fold cross-validation by person",
        "leave_two_out": "leaving out two people at a time",
        "leave_batch_out": "leaving out one batch at a time",
        "leave_site_out": "leaving out one site at a time",
    }[split.scheme]
    return f"Performance was estimated by {scheme}."


def _preparation(run: Run) -> str:
    preprocess = run.settings.preprocess
    removed = ["batch"] * run.record["batch_corrected"] + list(preprocess.remove)
    correction = f"{', '.join(removed)} effects were regressed out without the label, " if removed else ""
    scaling = "standardised" if preprocess.scaling == "standard" else "scaled to the range 0 to 1"
    logged = next((f" {note}" for note in run.record["notes"] if note.startswith("Expression values")), "")
    return (
        f"{logged} Using training rows alone, missing values were imputed by the mean or mode, {correction}and "
        f"features were {scaling}."
    ).strip()


def _selection(run: Run) -> str:
    selection, done = run.settings.selection, run.table("resplits")
    size = f"a median of {done['panel'].median():.0f} features"
    if selection.method in ("none", "fixed"):
        return "A fixed list of features was used." if selection.method == "fixed" else ""
    if selection.method == "anova_lasso":
        target = "ADAS-cog" if selection.lasso_target == "auto" else selection.lasso_target
        target = target if run.record["lasso_on_score"] else "the label"
        return (
            f"Markers missing in over {selection.max_missing:.0%} of training rows were dropped, those with an "
            "ANOVA p of at most "
            f"{selection.anova_p:g} kept, and a cross-validated lasso against {target} chose {size}."
        )
    ranking = ""
    if "after screen" in done:
        screen = (
            f"the {done['after screen'].max():,.0f} features with the highest F statistic"
            if selection.screen
            else "all features"
        )
        rankers = {
            "xgboost": f"XGBoost gain ({selection.trees.rounds} rounds, depth {selection.trees.depth})",
            "ridge": "recursive ridge elimination",
        }
        ranking = (
            f"Within each training set, {screen} were ranked by "
            f"{' and by '.join(rankers[name] for name in selection.rankers)}, and up to {selection.shortlist} "
            "shortlisted. "
        )
    criteria = {"ridge": "ridge regression on one-hot labels", "least_squares": "least squares on the class number"}
    criterion = selection.estimator or selection.scoring or criteria[selection.criterion]
    tuned = " Its penalty and size limit were chosen by nested cross-validation within the training rows."
    return (
        f"{ranking}Sequential floating backward selection ({criterion}, {selection.folds} inner folds) chose {size}."
        + tuned * (selection.criterion == "ridge" and selection.penalty == "auto" and not selection.estimator)
    )


def _model(run: Run) -> str:
    model = run.settings.model_named(run.settings.model.name)
    searched = " Hyperparameters were chosen by cross-validation within the training rows." * bool(model.search)
    if model.name != "mlp":
        params = f" ({', '.join(f'{name}={value}' for name, value in model.params.items())})" if model.params else ""
        return f"The classifier was {_MODELS[model.name]}{params}, fitted on real rows.{searched}"
    networks = (
        f"an ensemble of {model.members} multilayer perceptrons" if model.members > 1 else "a multilayer perceptron"
    )
    oversampling = " before the rest were balanced with Borderline-SMOTE" * model.oversample
    return (
        f"The classifier was {networks} (hidden units "
        f"{', '.join(map(str, model.hidden))}{', with a linear skip path' * model.skip}), "
        f"stopped early on real training rows that were set aside{oversampling}. "
        f"Probabilities were calibrated to the training prevalence.{searched}"
    )


def _scoring(run: Run) -> str:
    interval = (
        "a bootstrap of people"
        if run.record["overlap"] is None
        else "the Nadeau-Bengio correction for overlapping resplits"
    )
    baselines = "; ".join(arm_title(arm) for arm in arms(run, "baseline"))
    test = run.metrics.get("permutation")
    permutation = (
        (
            f" The whole pipeline was repeated on {len(test['null'])} permutations of the labels, by person and "
            "within batch."
        )
        if test
        else ""
    )
    return (
        "The predicted class was the one most raised above its prevalence. Scores are means over all held-out "
        "sets, with 95% "
        f"intervals from {interval}, and were compared on the same splits with these baselines: "
        f"{baselines}.{permutation}"
    )


def _genes(run: Run) -> str:
    if not (genes := run.record.get("genes")):
        return ""
    adjusted = f", adjusted for {', '.join(genes['adjusted_for'])}" if genes["adjusted_for"] else ""
    test = "a linear trend with stage" if run.record["ordered"] else "differences between classes"
    rule = " and held-out SHAP values did not contradict its direction" * run.record["ordered"]
    return (
        f"Every probe was tested for {test} on one sample a person{adjusted}, and was listed if its "
        f"Benjamini-Hochberg q was at most 0.05{rule}."
    )
