"""Invented people, their decline, and their visits."""

import numpy as np
import pandas as pd

from staging.core.arrays import Array
from staging.data.cohort.stages import STAGES

# Share of people, first and last year of enrolment, and the shares of CN, MCI and AD at baseline.
_PHASES = {
    "ADNI1": (0.34, 2005.8, 2007.7, (0.28, 0.49, 0.23)),
    "ADNIGO": (0.06, 2010.3, 2011.1, (0.01, 0.99, 0.0)),
    "ADNI2": (0.33, 2011.3, 2013.5, (0.37, 0.44, 0.19)),
    "ADNI3": (0.27, 2017.0, 2020.0, (0.54, 0.35, 0.11)),
}
_PHASE_STARTS = (2009.8, 2011.2, 2016.8)
_MONTHS = (0, 3, 6, 12, 18, 24, 36, 48, 60, 72, 84, 96, 120, 132, 144)
_ADNI2_CODES = {0: "v03", 3: "v04", 6: "v05"}
_DRAWN = np.array([246, 382, 116])
FIRST_RID = 20_001  # above any real one


def simulate_people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """One row a person. `severity` is about 0 in CN, 1 in MCI and 2 in AD, and grows by `rate` a year."""
    shares, first, last, mixes = (np.array(column) for column in zip(*_PHASES.values(), strict=True))
    phase = np.sort(rng.choice(len(shares), count, p=shares))
    stage = _draw(mixes[phase], rng)
    apoe4 = _draw(np.array([[0.68, 0.28, 0.04], [0.51, 0.39, 0.10], [0.33, 0.47, 0.20]])[stage], rng)
    severity = np.choose(
        stage, [rng.normal(0, 0.2, count).clip(None, 0.45), rng.uniform(0.55, 1.4, count), rng.uniform(1.6, 2.4, count)]
    )
    amyloid = 0.55 * severity + 0.6 * apoe4 - 0.75 + rng.normal(0, 0.8, count)
    tau = 0.45 * amyloid.clip(0) + 0.5 * severity - 0.8 + rng.normal(0, 0.7, count)
    inflammation = rng.normal(size=count)
    pace = 0.25 * amyloid + 0.5 * tau + 0.25 * inflammation + rng.normal(0, 0.55, count)
    rid = FIRST_RID + np.arange(count)
    site = rng.integers(901, 951, count)
    return pd.DataFrame(
        {
            "RID": rid,
            "PTID": [f"{place}_S_{number}" for place, number in zip(site, rid, strict=True)],
            "SITE": site,
            "ORIGPROT": np.array(list(_PHASES))[phase],
            "AGE": rng.normal(np.array([71.0, 72.4, 74.6])[stage], 7.3).clip(55, 92).round(1),
            "PTGENDER": np.where(rng.random(count) < np.array([0.58, 0.43, 0.44])[stage], "Female", "Male"),
            "PTEDUCAT": rng.normal(16.5 - 0.6 * stage, 2.7).clip(6, 20).round(),
            "PTETHCAT": rng.choice(["Not Hisp/Latino", "Hisp/Latino", "Unknown"], count, p=[0.945, 0.05, 0.005]),
            "PTRACCAT": rng.choice(["White", "Black", "Asian", "More than one"], count, p=[0.88, 0.08, 0.03, 0.01]),
            "PTMARRY": rng.choice(
                ["Married", "Widowed", "Divorced", "Never married"], count, p=[0.75, 0.11, 0.1, 0.04]
            ),
            "APOE4": apoe4,
            "baseline_stage": stage,
            "baseline_severity": severity,
            "rate": np.array([0.03, 0.12, 0.22])[stage] * np.exp(pace) - 0.02,
            "pace": pace,
            "amyloid": amyloid,
            "tau": tau,
            "inflammation": inflammation,
            "enrolled": rng.uniform(first[phase], last[phase]),
            "stays": rng.exponential(np.array([8.0, 6.5, 2.5])[stage]) + 0.4,
        }
    )


def simulate_visits(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """One row a visit, with the person's columns, both kinds of visit code, and the `stage` (-1 if not assessed)."""
    visits = people.merge(pd.DataFrame({"M": _MONTHS}), how="cross")
    month, entered = visits["M"], visits["ORIGPROT"]
    visits["years"] = np.where(month == 0, 0, month / 12 + rng.normal(0.02, 0.03, len(visits)))
    visits["when"] = visits["enrolled"] + visits["years"]
    planned = ((month != 3) | entered.isin(["ADNIGO", "ADNI2"])) & ((month != 18) | (entered == "ADNI1"))
    attended = (visits["years"] < visits["stays"]) & (visits["when"] < 2023.5) & (rng.random(len(visits)) > 0.04)
    visits = visits[(month == 0) | (planned & attended)].reset_index(drop=True)

    month = visits["M"]
    visits["date"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(((visits["when"] - 2000) * 365.25).round(), unit="D")
    visits["COLPROT"] = np.array(list(_PHASES))[np.digitize(visits["when"], _PHASE_STARTS)]
    visits["severity"] = (visits["baseline_severity"] + visits["rate"] * visits["years"]).clip(-0.6, 3.2)
    judged = np.digitize(visits["severity"] + rng.normal(0, 0.05, len(visits)), (0.5, 1.5))
    visits["stage"] = np.select([month == 0, month == 3], [visits["baseline_stage"], -1], judged)
    visits["VISCODE2"] = np.where(month == 0, "bl", "m" + month.astype(str).str.zfill(2))

    new = visits["ORIGPROT"] == visits["COLPROT"]
    year = ((month - month.groupby([visits["RID"], visits["COLPROT"]]).transform("min")) / 12).round().astype(int)
    adni2 = np.where(year == 0, "v06", "v" + year.astype(str) + "1")
    adni2 = np.where(new & (month < 12), month.map(_ADNI2_CODES), adni2)
    adni3 = np.where(year == 0, np.where(new, visits["VISCODE2"], "init"), "y" + year.astype(str))
    visits["VISCODE"] = np.select(
        [visits["COLPROT"] == "ADNI2", visits["COLPROT"] == "ADNI3"], [adni2, adni3], visits["VISCODE2"]
    )
    return visits


def choose_draws(visits: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """The visits at which blood was drawn, one a person, with the paper's shares of the stages."""
    wanted = np.diff(np.round(np.r_[0, _DRAWN.cumsum()] * count / _DRAWN.sum())).astype(int)
    # A draw at an MRI-only visit has no diagnosis of its own; take those where both neighbours agree.
    by_person = visits.groupby("RID")["stage"]
    steady = (visits["M"] == 3) & (by_person.shift(1) == by_person.shift(-1))
    visits = visits.assign(stage=visits["stage"].mask(steady, visits["baseline_stage"]))
    usual = visits["VISCODE"].isin(["bl", "v03", "v06", "v11", "m48", "m60"]) | (
        steady & (rng.random(len(visits)) < 0.06)
    )
    unique = ~visits.duplicated(["RID", "COLPROT", "VISCODE"], keep=False)
    pool = visits[usual & unique & visits["COLPROT"].isin(["ADNIGO", "ADNI2"])].sample(frac=1, random_state=rng)
    draws = []
    for stage in (2, 0, 1):
        draws.append(pool[pool["stage"] == stage].drop_duplicates("RID").head(wanted[stage]))
        pool = pool[~pool["RID"].isin(draws[-1]["RID"])]
    drawn = pd.concat(draws).sort_values("PTID").reset_index(drop=True)
    return drawn.assign(label=np.array(STAGES)[drawn["stage"]])


def personal(visits: pd.DataFrame, rng: np.random.Generator, lasting: float = 0.8) -> Array:
    """Standard normal noise, of whose variance the share `lasting` stays with a person."""
    person = visits["RID"].to_numpy() - FIRST_RID
    own = rng.normal(size=person.max(initial=0) + 1)[person]
    return np.sqrt(lasting) * own + np.sqrt(1 - lasting) * rng.normal(size=len(visits))


def _draw(shares: Array, rng: np.random.Generator) -> Array:
    return (rng.random((len(shares), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)
