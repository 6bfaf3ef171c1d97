import base64
import re
import shutil

import anndata
import pandas as pd
import pytest

import staging
from helpers import expression
from staging.core import storage
from staging.report.contents import ITEMS, SECTIONS

SCRIPT, FORMULA = "<script>window.ran=1</script>", "=1+1"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A run whose ids, symbols and classes look like markup, formulas and mathematics."""
    table, samples = expression(classes=("$\\low$", "<b>high</b>"))
    ids = [SCRIPT, FORMULA, *table.index[2:]]
    table.iloc[1] = table.iloc[0]
    symbols = pd.DataFrame({"symbol": [SCRIPT, FORMULA, *table.columns[2:]]}, table.columns)
    annotated = anndata.AnnData(table.to_numpy(), samples.set_axis(ids), symbols)
    return staging.train(
        annotated,
        resplits=2,
        workers=1,
        data__classes=["$\\low$", "<b>high</b>"],
        out=tmp_path_factory.mktemp("awkward") / "run",
    )


def test_text_stays_text_in_every_file(awkward):
    assert SCRIPT not in (awkward.path / "report.html").read_text()
    assert f"'{FORMULA}" in (awkward.path / "genes" / "ad_risk.txt").read_text().split()
    for path in (path for path in awkward.path.rglob("*") if path.suffix in (".csv", ".txt", ".gmt", ".rnk")):
        assert not re.search(r'(?m)(^|[,\t])"?=', path.read_text()), path
    assert FORMULA in set(awkward.table("cohort")["sample_id"])


def test_the_report_is_redrawn_from_the_folder_alone(simulated_run, tmp_path):
    shutil.copytree(
        simulated_run.path,
        moved := tmp_path / "moved",
        ignore=shutil.ignore_patterns("report.html", "figures", "*.npz"),
    )
    page = staging.redraw(moved).read_text()
    assert page == (simulated_run.path / "report.html").read_text()
    assert "Simulated data" in page and "INFLATED" in page
    assert "4 stratified resplits, each holding out 35% of people" in page
    assert {path.stem for path in moved.glob("figures/*.png")} == {path.stem for path in moved.glob("figures/*.svg")}


def test_an_export_holds_no_sample_id_and_no_individuals_values(simulated_run, awkward, tmp_path):
    for run in (simulated_run, awkward):
        folder = staging.share(run, tmp_path / run.record["source"]).parent
        text = "".join(path.read_text() for path in folder.rglob("*.*") if path.suffix != ".png")
        text += "".join(base64.b64decode(image).decode() for image in re.findall(r'svg\+xml;base64,([^"]+)"', text))
        assert not [name for name in run.table("cohort")["sample_id"] if name in text and name not in (SCRIPT, FORMULA)]
        assert not {"lime", "shap_summary", "predictions", "cell_scores", "cohort"} & {
            path.stem for path in folder.rglob("*")
        }
        assert not any({"sample_id", "subject_id"} & set(storage.read_csv(path)) for path in folder.rglob("*.csv"))
        assert (folder / "genes" / "ad_risk.txt").read_text()
    assert "than five pairs of samples are alike" in text and f"&lt;/script&gt; = {FORMULA}" not in text


def test_one_sample_is_explained_as_the_run_explained_it(simulated_run):
    example = storage.read_json(simulated_run.path / "explain" / "lime.json")[0]
    found = staging.explain_sample(simulated_run, example["sample_id"], example["class"])
    pooled = pd.read_parquet(simulated_run.path / "explain" / "shap.parquet").query(
        f"resplit == 0 and sample_id == '{example['sample_id']}'"
    )
    assert found["contributions"].set_index("feature")["shap"].to_dict() == pytest.approx(
        pooled.set_index("input")["shap_CN"].to_dict(), abs=1e-5
    )
    assert found["local_fit"] == pytest.approx(example["local_fit"], abs=1e-4)
    assert found["agreement"] > 0.5
    never_held_out = set(simulated_run.table("cohort")["sample_id"]) - set(simulated_run.predictions["sample_id"])
    assert not staging.explain_sample(simulated_run, min(never_held_out))["held_out"]


def test_no_item_hides_another_of_its_name():
    assert list(ITEMS) == [item.name for section in SECTIONS for item in section.items]
