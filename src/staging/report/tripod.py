"""The items of TRIPOD+AI (Collins et al. 2024) in our own words, and where a report answers each."""

from collections.abc import Mapping

import pandas as pd
from markupsafe import Markup

from staging.run.folder import Run

TITLE = "TRIPOD+AI checklist"
CAPTION = (
    "Each item in brief, where this report answers it, and what only the authors can supply. The numbers are those "
    "of the published checklist, whose own wording is the one to submit."
)
_ALL = "All of it"
_DEVELOPMENT_ONLY = ("9a", "12a", "12b", "12c", "15", "22", "27a", "27b")
_EVALUATION_ONLY = ("12f", "12g", "20c", "24")
# The number, the subject, the report's items that answer it, and what is left to the authors.
_ITEMS = (
    ("1", "A title with the aim, population and outcome", "", _ALL),
    ("2", "A structured abstract", "overall", "The text"),
    ("3a", "The clinical setting, and why a model is needed", "", _ALL),
    ("3b", "Whom the model is for, and who would use it", "", _ALL),
    ("3c", "Known inequalities in health between groups", "", _ALL),
    ("4", "Objectives: development, evaluation or both", "", _ALL),
    ("5a", "Where the data came from", "methods", "Why this source, and whom it represents"),
    ("5b", "Dates of recruitment and follow-up", "", _ALL),
    ("6a", "The setting, and the number of centres", "", _ALL),
    ("6b", "Who was eligible", "flow excluded", "The source study's own criteria"),
    ("6c", "Treatments, and how they were handled", "", _ALL),
    ("7", "Cleaning and checking of the data", "checks methods", "Anything done before this analysis"),
    ("8a", "The outcome and its timing", "methods", "How it was diagnosed, and why it was chosen"),
    ("8b", "Who assessed the outcome", "", _ALL),
    ("8c", "Blinding of the outcome's assessment", "", _ALL),
    ("9a", "The candidate predictors", "methods marker_groups", "Why these"),
    ("9b", "How and when predictors were measured", "panel", "Assays, timing and blinding"),
    ("9c", "Who assessed subjective predictors", "", _ALL),
    ("10", "How the study's size was reached", "flow audit learning_curve", "The justification"),
    ("11", "Missing data", "methods excluded", ""),
    ("12a", "How the data was divided", "flow methods", ""),
    ("12b", "How predictors were transformed", "methods", ""),
    ("12c", "The model, its tuning and internal validation", "methods survivors", "Why this model"),
    ("12d", "Handling of centres and other clusters", "methods forest pca", "Any analysis of differences between them"),
    ("12e", "Measures of performance", "methods", ""),
    ("12f", "Any updating of the model", "methods", ""),
    ("12g", "How predictions were computed", "methods", ""),
    ("13", "Class imbalance, and recalibration after it", "methods", "Why any was corrected"),
    ("14", "Steps toward fairness", "subgroups", "The groups that matter, and why"),
    ("15", "What the model outputs, and its thresholds", "methods cutoffs", ""),
    ("16", "Differences between training and test data", "methods", "Any in setting, eligibility or measurement"),
    ("17", "Ethical approval and consent", "", _ALL),
    ("18a", "Funding", "", _ALL),
    ("18b", "Conflicts of interest", "", _ALL),
    ("18c", "The protocol", "", _ALL),
    ("18d", "Registration", "", _ALL),
    ("18e", "Access to the data", "", _ALL),
    ("18f", "Access to the code", "methods", "Where config.yaml and any code of your own are kept"),
    ("19", "Involvement of patients and the public", "", _ALL),
    ("20a", "The flow of participants", "flow", "The length of any follow-up"),
    ("20b", "Their characteristics", "cohort_table", "Dates, treatments and amounts of missing data"),
    ("20c", "Comparison with the development cohort", "cohort_table", "The same table of the training run"),
    ("21", "People and outcomes in each analysis", "flow cohort_table", ""),
    ("22", "The full model, for others to use", "panel ratios", "Access to the run's model folder"),
    ("23a", "Performance, with intervals and by subgroup", "overall roc_pr calibration subgroups", ""),
    ("23b", "Differences in performance between centres", "forest by_cohort transfer", ""),
    ("24", "Results of any updating", "overall", "The updated model, if any"),
    ("25", "Interpretation, fairness included", "baselines", "The discussion"),
    ("26", "Limitations", "checks audit", "The discussion"),
    ("27a", "Poor or absent inputs in practice", "", _ALL),
    ("27b", "The expertise that users need", "", _ALL),
    ("27c", "Next steps", "", _ALL),
)


def checklist(run: Run, labels: Mapping[str, str]) -> pd.DataFrame:
    """The checklist with links, given the `labels` of the items that the report has, such as `Figure 1`."""
    foreign = _DEVELOPMENT_ONLY if "external" in run.record else _EVALUATION_ONLY
    link, rows = Markup('<a href="#item-{}">{}</a>'), []
    for number, subject, items, left in _ITEMS:
        places = Markup(", ").join(link.format(name, labels[name]) for name in items.split() if name in labels)
        if number in foreign:
            places, left = Markup("Does not apply"), ""
        rows.append((number, subject, places, left if places else left if not items else _ALL))
    return pd.DataFrame(rows, columns=["Item", "Subject", "In this report", "Authors must supply"], dtype=object)
