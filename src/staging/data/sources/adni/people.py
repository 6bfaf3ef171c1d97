"""What is recorded once for each person: demographics, APOE, and the group at entry."""

import calendar
import re
from collections.abc import Collection

import pandas as pd

from staging.data.sources.adni.download import Download
from staging.data.sources.adni.table import Table, years_between
from staging.data.sources.adni.visits import Visits

PERSON_TABLES = {
    "PTDEMOG": ("AGE", "PTGENDER", "PTEDUCAT", "PTETHCAT", "PTRACCAT", "PTMARRY"),
    "APOERES": ("APOE4",),
    "ARM": ("DX_bl", "late_mci"),
}
LIFELONG = ("SITE", *(name for names in PERSON_TABLES.values() for name in names))
# ADNI's codes and the starts of its labels, and ADNIMERGE's spelling of each.
_CATEGORIES = {
    "PTGENDER": {"1$|male": "Male", "2$|female": "Female"},
    "PTETHCAT": {"1$|hisp": "Hisp/Latino", "2$|not hisp": "Not Hisp/Latino"},
    "PTRACCAT": {
        r"6$|more than|.*\|": "More than one",
        "1$|am": "Am Indian/Alaskan",
        "2$|asian": "Asian",
        "[389]$|.*(hawaii|pacific)": "Hawaiian/Other PI",
        "4$|black": "Black",
        "5$|white": "White",
    },
    "PTMARRY": {
        "1$|married": "Married",
        "2$|widowed": "Widowed",
        "3$|divorced": "Divorced",
        "4$|never": "Never married",
        "6$|.*partner": "Domestic partnership",
    },
}
_ARMS = {"[147]$|NL|CN": "CN", "[258]$|L?MCI": "LMCI", "[369]$|AD": "AD", "10$|EMCI": "EMCI", "11$|SMC": "SMC"}
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr)}


def read_people(download: Download, visits: Visits, wanted: Collection[str]) -> pd.DataFrame:
    """`visits.people` with their markers, of which `AGE` is that at entry. ADNIMERGE's values go first."""
    parts = [visits.merged.groupby("rid")[visits.merged.columns.intersection(LIFELONG)].first()]
    if download.has("PTDEMOG"):
        parts.append(_demographics(download.table("PTDEMOG"), visits.people["entered"]))
    if download.has("APOERES"):
        parts.append(_apoe4(download.table("APOERES")))
    if "ARM" in wanted and download.has("ARM"):
        table = download.table("ARM")
        parts.append(table.coded("ARM", _ARMS).groupby(table.keys["rid"]).first().to_frame("DX_bl"))
    people = visits.people
    for part in parts:
        people = people.reindex(people.index.union(part.index))
        for name, values in part.reindex(people.index).dropna(axis=1, how="all").items():
            people[name] = people[name].where(people[name].notna(), values) if name in people else values
    if "DX_bl" in people:
        people["late_mci"] = people["DX_bl"].str.upper().map({"EMCI": 0.0, "LMCI": 1.0})
    return people


def _demographics(table: Table, entered: pd.Series) -> pd.DataFrame:
    rows = table.keys[["rid", "date"]].assign(
        subject_id=table.text("PTID").str.upper(),
        born=_birthdays(table),
        PTEDUCAT=table.amounts("PTEDUCAT", 30),
        **{name: table.coded(name, meanings) for name, meanings in _CATEGORIES.items()},
    )
    rows["PTMARRY"] = rows["PTMARRY"].mask(rows["date"] > entered.reindex(rows["rid"]).to_numpy())  # it may change
    people = rows.sort_values(["date", *rows.columns[2:]]).drop(columns="date").groupby("rid").first()
    return people.assign(AGE=years_between(people.pop("born"), entered.reindex(people.index)).round(1))


def _birthdays(table: Table) -> pd.Series:
    """The first of the month of birth, as ADNI counts age; the middle of the year where only that is given."""
    month, year = (
        pd.to_datetime(spelt.map({text: _month_of(text) for text in spelt.dropna().unique()}))
        for spelt in (table.text("PTDOB"), table.text("PTDOBYY").str.replace(r"^(19\d\d)$", r"01/\1", regex=True))
    )
    return month.fillna(year + pd.DateOffset(months=6))


def _month_of(text: str) -> pd.Timestamp:
    """`03/1941`, or what a spreadsheet makes of it: `Mar-41`, `3/1/1941`, `1941-03-01` or a count of days."""
    if re.fullmatch(r"[3-9]\d{3}|[1-3]\d{4}", text):
        return pd.Timestamp("1899-12-30") + pd.Timedelta(days=int(text))
    parts = [_MONTHS.get(word[:3].lower()) or word for word in re.findall(r"\d+|[A-Za-z]+", text)[:3]]
    numbers = [int(part) for part in parts if str(part).isdigit()]
    if len(numbers) < 2:
        return pd.NaT
    year = numbers.pop(0 if numbers[0] > 12 else -1)
    year, month = year + 1900 * (year < 100), max(numbers)  # the day, if there is one, is the first
    return pd.Timestamp(year, month, 1) if 1900 <= year < 2100 and 1 <= month <= 12 else pd.NaT


def _apoe4(table: Table) -> pd.DataFrame:
    if table.has("GENOTYPE") or not table.has("APGEN1"):
        genotype = table.required("GENOTYPE")
    else:
        genotype = table.text("APGEN1") + "/" + table.text("APGEN2")
    # A spreadsheet turns 3/4 into a date such as 4-Mar or 2026-03-04, whose day and month are still the alleles.
    genotype = genotype.str.replace(r"(?i)feb|mar|apr", lambda name: str(_MONTHS[name[0].lower()]), regex=True)
    genotype = genotype.str.replace(r"^\d{4}-|[/.]\d{4}$| 00:00:00$", "", regex=True)
    is_genotype = genotype.str.fullmatch(r"(?i)[e0]?[234][-/. ]*[e0]?[234]", na=False)
    return genotype.str.count("4").where(is_genotype).astype(float).groupby(table.keys["rid"]).first().to_frame("APOE4")
