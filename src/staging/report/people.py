"""The section on who was studied."""

import re
from collections.abc import Iterator
from textwrap import fill

import pandas as pd

from staging.core.errors import counted
from staging.evaluation.cohort_table import DESCRIBED, SMALLEST_CELL
from staging.report.aggregates import Aggregates
from staging.report.canvas import GREY, SMALL, Panels, panels
from staging.report.items import Section, figure, item, table
from staging.report.names import capitalised, feature_names, group_name, shortened, variable_name
from staging.report.summary import p_text
from staging.run.folder import Run

_MOST_REASONS = 6
_GROUP = re.compile(r"in the group (.+)")
_FEW = "fewer than five"


def _exclusions(run: Run) -> dict[str, str]:
    """How many samples were left out for each reason, the commonest first."""
    counts, least = run.table("excluded")["reason"].value_counts(), SMALLEST_CELL * isinstance(run, Aggregates)
    counts.index = [_GROUP.sub(lambda found: f"for {group_name(run, found[1])}", reason) for reason in counts.index]
    return {reason: f"{count:,}" if count >= least else _FEW for reason, count in counts.items()}


@figure("Flow of participants", "Samples in the source, those left out and why, and how the rest were used.")
def _flow(run: Run) -> Panels:
    record, reasons = run.record, _exclusions(run)
    kept, left_out, labelled = len(run.table("cohort")), len(run.table("excluded")), sum(record["samples"].values())
    has_totals = _FEW not in reasons.values()  # a small count would follow from them by subtraction
    source = counted(kept + left_out, "sample") if has_totals else "Samples"
    excluded = [f"{count}: {shortened(reason, 110)}" for reason, count in reasons.items()]
    if len(excluded) > _MOST_REASONS + 1:
        excluded[_MOST_REASONS:] = [f"and {len(excluded) - _MOST_REASONS} rarer reasons"]
    analysed = [", ".join(f"{count:,} {shortened(name, 30)}" for name, count in record["samples"].items())]
    analysed += ["People who were censored also inform the model"] * (kept > labelled)
    boxes = [
        (f"{source} in the source", [shortened(record["source"], 100)], False),
        *[(f"{left_out:,} left out" if has_totals else "Left out", excluded, True)] * bool(reasons),
        (f"{counted(labelled, 'sample')} from {record['people']:,} people analysed", analysed, False),
        (*_use(run), False),
    ]
    wrapped = [
        (heading, "\n".join(fill(line, 47 if aside else 58) for line in lines), aside)
        for heading, lines, aside in boxes
    ]
    heights, gap = [20 + 9.6 * (body.count("\n") + 1) for _, body, _ in wrapped], 13
    drawn, (axis,) = panels(1, (sum(heights) + gap * (len(boxes) - 1) + 6) / 72)
    axis.set(xlim=(0, 248), ylim=(drawn.cell[1] - 5, -1))
    axis.set_axis_off()
    top = last = 0.0
    for (heading, body, aside), height in zip(wrapped, heights, strict=True):
        left, bottom = 44 if aside else 1, top + height
        fill_colour = "white" if aside else "#eef6fb"
        axis.fill([left, 247, 247, left], [top, top, bottom, bottom], fc=fill_colour, ec=GREY, linewidth=0.7)
        axis.text(left + 6, top + 5, heading, va="top", weight="bold")
        axis.text(left + 6, top + 16, body, va="top", size=SMALL, linespacing=1.28)
        if top:
            x, y = ([22, 41], [top + height / 2] * 2) if aside else ([22, 22], [last, top - 3])
            axis.plot(x, y, color=GREY, linewidth=0.8, marker=">" if aside else "v", markevery=[1], markersize=4)
        top, last = bottom + gap, last if aside else bottom
    return drawn


def _use(run: Run) -> tuple[str, list[str]]:
    if external := run.record.get("external"):
        return "All used only for testing", [f"The model was trained on {shortened(external['trained_on'], 100)}"]
    splits = run.table("resplits").query("split != 'final'")
    trained, held = splits["training_rows"].mean(), run.predictions["label"].count() / len(splits)
    lines = [f"{'On average, ' * (len(splits) > 1)}{trained:,.0f} samples to train on and {held:,.0f} held out"]
    return f"{counted(len(splits), 'split')} by person", [*lines, "The final model was trained on everyone"]


def _cohort_caption(run: Run) -> str:
    caption = "Mean (SD), count (share) or, for a skewed variable, median [quartiles]."
    if isinstance(run, Aggregates):
        caption = (
            "Mean (SD) or count (share). Rare categories are pooled, and variables that would describe fewer than "
            "five people are withheld."
        )
    return f"{caption} Each person counts once in a class."


@table("Participants by class", _cohort_caption)
def _cohort_table(run: Run) -> pd.DataFrame:
    found = run.table("cohort_table")
    parts = found["variable"].str.partition(": ")
    names = [
        capitalised(variable_name(code)) if code in (*DESCRIBED, "people") and name == code else name
        for code, name in zip(parts[0], feature_names(run, parts[0]), strict=True)
    ]
    found = found.assign(variable=(names + parts[1] + parts[2]), p=found["p"].map(p_text))
    return found.set_axis(["Variable", *found.columns[1:-2], "Test", "p"], axis=1)


@table("Samples left out")
def _excluded(run: Run) -> pd.DataFrame:
    return pd.DataFrame(_exclusions(run).items(), columns=["Reason", "Samples"])


@item("bullets", "Checks and notes")
def _checks(run: Run) -> Iterator[str]:
    record = run.record
    yield record.get("people_found", "")
    for finding in record["checks"]:
        yield finding["message"] + f" Samples: {', '.join(finding['samples'][:50])}." * bool(finding["samples"])
    yield "" if record["checks"] else "The checks of the data found nothing."
    yield from record["notes"]


SECTION = Section("people", "Who was studied", (_flow, _cohort_table, _excluded, _checks))
