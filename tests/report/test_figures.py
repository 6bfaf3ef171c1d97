import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image

from helpers import SMALL, expression
from staging import InputError
from staging.core import storage
from staging.core.config import from_options
from staging.report import canvas
from staging.report.aggregates import Aggregates
from staging.report.contents import ITEMS
from staging.report.gene_index import gene_index
from staging.report.marker_names import marker_name
from staging.report.page import write_report


def stray_labels(figure):
    """Text that leaves its panel, which the page would cut, and tick labels that touch."""
    with canvas._styled():
        (drawn := FigureCanvasAgg(figure)).draw()
        renderer = drawn.get_renderer()
        texts = {axis: [] for axis in figure.axes}
        for axis in figure.axes:
            ticks = [tick.label1 for ruler in (axis.xaxis, axis.yaxis) for tick in ruler._update_ticks()]
            others = [axis.title, axis.xaxis.label, axis.yaxis.label, *ticks] * axis.axison
            legend = axis.get_legend().findobj(Text) if axis.get_legend() else []
            texts[axis] = [text for text in (*axis.texts, *others, *legend) if text.get_text()]
        stray, scale = [], figure.dpi / 72
        for (axis, own), (x, y) in zip(texts.items(), figure.cells(), strict=True):
            for text in own:
                box = text.get_window_extent(renderer)
                left, top = box.x0 / scale - x, (figure.bbox.height - box.y1) / scale - y
                room = np.subtract(figure.cell, (left + box.width / scale, top + box.height / scale))
                stray += [text.get_text()] * bool(min(left, top, *room) < -1)
            below = [tick.label1.get_window_extent(renderer) for tick in axis.xaxis._update_ticks()] * axis.axison
            stray += ["ticks touch"] * any(one.x1 > other.x0 for one, other in pairwise(below))
    return stray


def test_every_label_lies_within_its_panel(simulated_run):
    wanted = {"flow", "volcano", "heatmap", "pca", "expression", "lime", "calibration"}
    assert wanted < set(names := simulated_run.figures)
    assert {name: found for name in names if (found := stray_labels(simulated_run.figure(name)))} == {}


def test_figures_are_saved_for_print_and_can_be_restyled(simulated_run, tmp_path):
    with Image.open(simulated_run.path / "figures" / "volcano.png") as image:
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1) and image.width == 3.5 * 300
        simulated_run.figure("volcano").savefig(tmp_path / "reference.png")
        with Image.open(tmp_path / "reference.png") as reference:
            np.testing.assert_array_equal(image, reference.convert("RGB"))
    figure = simulated_run.figure("volcano")
    figure.axes[0].set_xlabel("Mine")
    figure.savefig(tmp_path / "mine.svg")
    assert ">Mine</text>" in (tmp_path / "mine.svg").read_text()
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="no figure 'network'"):
        simulated_run.figure("network")
    assert "Macro AUC is" in simulated_run._repr_html_() and "Demographics" in simulated_run._repr_html_()


def test_a_recipe_has_names_loadings_and_one_colour_a_model(train):
    options = {"resplits": 2, "split__test_size": 15, "compare__models": ["lda", "cart"], "model": "cart"}
    sets = {"model 1": ["cognition"], "model 2": ["cognition", "mri_pca"]}
    run = train(**SMALL, experiment="beltran", compare__sets=sets, compare__costs={"mri_pca": 9}, **options)
    figures = {name: run.figure(name) for name in run.figures}
    assert {name: found for name, figure in figures.items() if (found := stray_labels(figure))} == {}
    words = " ".join(text.get_text() for figure in figures.values() for text in figure.findobj(Text))
    assert "Memory composite" in words and "MRI component 1" in words and "Classification tree" in words
    assert not re.search(r"ST\d+[A-Z]|ADNI_|VSBP|mri_pca/|\bcart\b", words)
    lines = [line for name in ("comparison", "cost", "partial_dependence") for line in figures[name].axes[0].lines]
    assert len({line.get_color() for line in lines if line.get_label() == "Classification tree"}) == 1
    assert "cognition + MRI components" in list(ITEMS["marker_sets"].make(run)["Groups"])
    loadings = run.table("explain/loadings").pivot(index="feature", columns="component", values="loading")
    np.testing.assert_allclose(loadings.T @ loadings, np.eye(5), atol=1e-4)


@pytest.mark.parametrize(
    ("code", "from_adni", "name"),
    [
        ("mri/ST62TA", True, ("Left transverse temporal thickness", "mm")),
        ("mri_icv/ST88SV", True, ("Right hippocampus volume / ICV", "")),
        ("mri/ST10CV", True, ("Intracranial volume", "mm³")),
        ("mri_change/ST111CV", True, ("Right precuneus volume change", "% a year")),
        ("mri/ST126SV", True, ("Right white-matter hypointensity volume", "mm³")),
        ("plasma/C-Reactive Protein (CRP) (ug/mL)", True, ("C-Reactive Protein", "ug/mL")),
        ("pT217_F", True, ("Plasma p-tau217, Lumipulse", "pg/mL")),
        ("VSBPSYS", False, ("Systolic blood pressure", "")),
        ("TAU", False, ("TAU", "")),
    ],
)
def test_names_and_units(code, from_adni, name):
    assert marker_name(code, from_adni) == name


def test_every_built_in_marker_has_a_name():
    settings = from_options({})
    codes = {
        *settings.modality.default_markers,
        *(code for group in settings.groups.values() for code in group.markers),
    }
    assert not [code for code in codes if "*" not in code and marker_name(code, True) == (code, "")]


@pytest.fixture
def patchy(train, tmp_path):
    """Unordered classes, pathways, a batch of three people, and a protein that one pear has."""
    table, samples = expression(classes=("pear", "apple", "plum"), shift=2)
    table.loc[samples["label"] == "pear", "g0020"] = np.nan
    table.iloc[0, 20] = 9.87654
    batch = np.where(np.arange(90) < 3, "tiny", np.resize(["one", "one", "two", "two", "three"], 90))
    (tmp_path / "sets.gmt").write_text("PLANTED\t\t" + "\t".join(table.columns[:10]) + "\n")
    return train(table, samples.assign(batch=batch), model="lda", resplits=1, explain__pathways=tmp_path / "sets.gmt")


def test_an_export_draws_genes_from_aggregates_alone(patchy, tmp_path):
    index = gene_index(patchy)
    rows, markers = (
        pd.DataFrame(index["rows"], columns=index["columns"]),
        set(patchy.table("genes/class_markers")["feature"]),
    )
    assert (
        set(rows["feature"][: len(markers)]) == set(rows[rows["category"].str.contains(" in ")]["feature"]) == markers
    )
    assert "9.8765" in (patchy.path / "genes" / "all_probes.csv").read_text()
    shared = Aggregates.of(patchy)
    assert {"volcano", "heatmap", "pca", "expression", "enrichment"} < set(shared.figures)
    assert not any(
        line.get_rasterized()
        for name in ("pca", "expression")
        for axis in shared.figure(name).axes
        for line in axis.lines
    )
    assert shared.figure("heatmap").axes[0].images[0].get_array().shape[1] == 3
    assert "tiny" not in set(shared.table("genes/pca")["level"])
    index = gene_index(shared)
    assert (index["boxes"], index["values"], index["classOf"]) == (False, None, [])
    assert (
        shared.table("genes/distributions").set_index("feature").loc["g0020"].filter(regex="mean|sd|fold").isna().all()
    )
    shared.write_files(tmp_path / "public")
    assert not any("9.8765" in path.read_text() for path in (tmp_path / "public").rglob("*.*"))
    assert not {"pca", "expression", "distributions"} & {path.stem for path in (tmp_path / "public").rglob("*.*")}
    assert len(storage.read_csv(tmp_path / "public" / "genes" / "all_probes.csv").dropna(subset="mean_pear")) == 399


def test_a_gene_study_that_kept_no_distributions_is_redrawn_without_their_figures(train):
    run = train(*expression(), model="lda", resplits=1, explain__lime_per_class=0)
    for name in ("distributions.parquet", "expression.parquet", "pca.csv"):
        (run.path / "genes" / name).unlink()
    page = write_report(run.update(files={})).read_text()
    assert "figure-volcano" in page and "gene-index" in page and "figure-heatmap" not in page


def test_the_flow_adds_up_and_an_export_hides_what_would_give_a_small_count_away(train):
    table, samples = expression(columns=20)
    samples.iloc[:2, 0], samples.iloc[2:8, 0] = None, "CN to AD"
    run = train(table, samples, model="lda", selection="none", resplits=1)
    own, shared = (
        " ".join(text.get_text() for text in one.figure("flow").axes[0].texts) for one in (run, Aggregates.of(run))
    )
    assert all(words in own for words in ("90 samples in the source", "8 left out", "2: no label", "82 samples from"))
    assert "fewer than five: no label" in shared and not re.search(r"\b(90|8|2)\b", shared)
    assert pd.Series(re.findall(r"(\d+) (?:samples to train|held out)", own)).astype(int).sum() == 82
