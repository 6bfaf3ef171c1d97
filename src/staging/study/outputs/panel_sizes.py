"""Writing held-out AUC against the size of a linear panel."""

from pathlib import Path

import pandas as pd

from staging.core.storage import write_csv
from staging.evaluation.metrics import MACRO_AUC
from staging.run.evaluated import Evaluated
from staging.study.outputs import Entries

# Two nearly equal models have a tiny standard error, and still a loss of this much AUC matters to nobody.
_NEGLIGIBLE = 0.005


def write_panel_sizes(folder: Path, main: Evaluated) -> Entries:
    """Write `panel_sizes.csv`, and name the smallest panel whose loss against the study's model is within noise.

    Noise is one corrected standard error of the paired difference, as in Breiman's rule. The whole interval would
    pass any panel in a small study.
    """
    rows = []
    for size in (size for size in main.scored[0].by_size if all(size in one.by_size for one in main.scored)):
        scores = main.macro_auc_of([scored.by_size[size] for scored in main.scored])
        auc, loss = scores.estimate(MACRO_AUC), main.scores.gain(scores, MACRO_AUC)
        losses = {"loss": loss["mean"], "loss_low": loss["low"], "loss_high": loss["high"]}
        within_noise = loss["mean"] <= max((loss["high"] - loss["low"]) / 4, _NEGLIGIBLE)
        rows.append({"size": int(size), "auc": auc.pop("mean"), **auc, **losses, "within_noise": within_noise})
    if rows:
        write_csv(folder / "panel_sizes.csv", pd.DataFrame(rows))
    return {"smallest_panel": next((row["size"] for row in rows if row["within_noise"]), None)}
