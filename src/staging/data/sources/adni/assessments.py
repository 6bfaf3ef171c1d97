"""Cognitive scores and vitals, under ADNIMERGE's names where it had them."""

import numpy as np
import pandas as pd

from staging.data.files.names import plain
from staging.data.sources.adni.table import Table

COMPOSITES = ("ADNI_MEM", "ADNI_EF", "ADNI_LAN", "ADNI_VS", "ADNI_EF2")
_MOCA_ITEMS = (
    *("TRAILS", "CUBE", "CLOCKCON", "CLOCKNO", "CLOCKHAN", "LION", "RHINO", "CAMEL", "DIGFOR", "DIGBACK"),
    *("REPEAT1", "REPEAT2", "ABSTRAN", "ABSMEAS", "DATE", "MONTH", "YEAR", "DAY", "PLACE", "CITY"),
)
_RIGHT = {"1$|correct": 1.0, "0$|incorrect": 0.0}
_RECALLED_UNAIDED = {"1$|.*no cue": 1.0, "[023]$|.*correct": 0.0}
_SERIAL_SEVENS_POINTS = {0: 0, 1: 1, 2: 2, 3: 2, 4: 3, 5: 3}
_PLAUSIBLE_BMI = (12, 70)

type Columns = dict[str, pd.Series]


def mmse(table: Table) -> Columns:
    """The Mini-Mental State Examination."""
    return {"MMSE": table.amounts("MMSCORE", 30)}


def cdr(table: Table) -> Columns:
    """The Clinical Dementia Rating."""
    return {"CDRSB": table.amounts("CDRSB", 18), "CDGLOBAL": table.amounts("CDGLOBAL", 3)}


def adas(table: Table) -> Columns:
    """ADAS-cog, of 11 and of 13 items."""
    return {"ADAS11": table.amounts("TOTSCORE", 70), "ADAS13": table.amounts("TOTAL13", 85)}


def faq(table: Table) -> Columns:
    """The Functional Activities Questionnaire."""
    return {"FAQ": table.amounts("FAQTOTAL", 30)}


def moca(table: Table) -> Columns:
    """The total, which for ADNIGO and ADNI2 has to be summed from the items. No point is added for schooling."""
    errors, words = table.amounts("LETTERS"), table.amounts("FFLUENCY")
    points = [
        *(table.coded(item, _RIGHT) for item in _MOCA_ITEMS),
        *(table.coded(f"DELW{word}", _RECALLED_UNAIDED) for word in range(1, 6)),
        _total([table.coded(f"SERIAL{step}", _RIGHT) for step in range(1, 6)]).map(_SERIAL_SEVENS_POINTS),
        (errors < 2).where(errors.notna()),
        (words >= 11).where(words.notna()),
    ]
    return {"MOCA": table.amounts("MOCA", 30).fillna(_total(points))}


def battery(table: Table) -> Columns:
    """Logical Memory, the Rey Auditory Verbal Learning Test, Digit Symbol and Trails B."""
    trials = [table.amounts(f"AVTOT{trial}", 15) for trial in range(1, 6)]
    forgotten = trials[-1] - table.amounts("AVDEL30MIN", 15)
    return {
        "LIMMTOTAL": table.amounts("LIMMTOTAL", 25),
        "LDELTOTAL": table.amounts("LDELTOTAL", 25),
        "RAVLT_immediate": _total(trials),
        "RAVLT_learning": trials[-1] - trials[0],
        "RAVLT_forgetting": forgotten,
        "RAVLT_perc_forgetting": 100 * forgotten / trials[-1].replace(0, np.nan),
        "DIGITSCOR": table.amounts("DIGITSCOR"),
        "TRABSCOR": table.amounts("TRABSCOR", 300),
    }


def pacc(table: Table) -> Columns:
    """The Preclinical Alzheimer Cognitive Composites, and the delayed recall that enters them."""
    composites = {name: table.numbers(name, signed=True) for name in ("mPACCdigit", "mPACCtrailsB")}
    return {"ADASQ4": table.amounts("ADASQ4SCORE", 10), **composites}


def composites(table: Table) -> Columns:
    """The University of Washington's scores for each domain."""
    return {name: table.numbers(name, signed=True) for name in COMPOSITES}


def vitals(table: Table) -> Columns:
    """Pressures, pulse, and BMI from each row's own units and the last height measured."""

    def converted(value: str, unit: str, factors: dict[str, float]) -> pd.Series:
        return table.amounts(value) * table.text(unit).map(plain).map(factors)

    weight = converted("VSWEIGHT", "VSWTUNIT", {"1": 0.45359237, "pounds": 0.45359237, "2": 1, "kilograms": 1})
    height = converted("VSHEIGHT", "VSHTUNIT", {"1": 0.0254, "inches": 0.0254, "2": 0.01, "centimeters": 0.01})
    in_order = table.keys.sort_values("date", kind="stable")
    index = weight / height[in_order.index].groupby(in_order["rid"]).ffill().reindex(weight.index) ** 2
    signs = {name: table.amounts(name) for name in ("VSBPSYS", "VSBPDIA", "VSPULSE")}
    return {**signs, "BMI": index.where(index.between(*_PLAUSIBLE_BMI))}


def _total(items: list[pd.Series]) -> pd.Series:
    return pd.concat([item.astype(float) for item in items], axis=1).sum(axis=1, skipna=False)
