"""The page as people use it, in a real browser that opens only local files."""

import base64
import csv
import os
import re
import shutil
import subprocess

import anndata
import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

import staging
from helpers import expression, markers, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="chromedriver is not installed")

SCRIPT, FORMULA = "</script><script>window.ran=1</script>", "=1+1"
WITH_GENES = ["genes", "export", "empty lists", "cohorts"]
PAGES = [*WITH_GENES, "comparison and network"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The folder of each kind of report. The gene study's names look like markup, formulas and mathematics."""
    root, classes = tmp_path_factory.mktemp("pages"), ["$\\low$", "<b>high</b>"]
    quick = {"resplits": 2, "workers": 1, "model": "lda", "explain__lime_per_class": 1}
    table, samples = expression(classes=classes, shift=1.5)
    table.iloc[:, 10:50] += 0.45 * (np.arange(90) % 2)[:, None] * np.resize([1, -1], 40)
    symbols = pd.DataFrame({"symbol": [SCRIPT, FORMULA, *(f"SYM{at}" for at in range(2, 400))]}, table.columns)
    annotated = anndata.AnnData(table.to_numpy(), samples.assign(batch=np.resize(list("aabbcc"), 90)), symbols)
    genes = staging.train(annotated, data__classes=classes, **quick, out=root / "genes")
    staging.share(genes, root / "export")
    staging.train(*expression(shift=0), **quick, out=root / "empty lists")
    cohorts = {"A": expression(60, seed=1), SCRIPT: expression(60, seed=2)}
    staging.train({name: table.join(sheet) for name, (table, sheet) in cohorts.items()}, **quick, out=root / "cohorts")
    compare = {"base": ["weak"], "groups": ["noise", "strong"], "models": ["bayesian_network", "lda"]}
    network = {"model": "bayesian_network", "selection": "none", "explain__network_bootstraps": 2}
    staging.train(markers(), modality="clinical", compare=compare, **quick | network, out=root / PAGES[-1])
    return {name: root / name for name in PAGES}


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    offline = ["disable-quic", "disable-background-networking", "disable-component-update", "disable-sync"]
    for flag in ["headless", "disable-gpu", *offline] + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as started:
            yield started


class Page:
    def __init__(self, browser, folder, downloads, width=1200):
        self.browser, self.folder, self.downloads, self.run = browser, folder, downloads, browser.execute_script
        screen = {"width": width, "height": 850, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)})
        browser.get("about:blank")
        browser.get((folder / "report.html").as_uri())

    def find(self, selector):
        found = self.browser.find_element(By.CSS_SELECTOR, selector)
        self.run("arguments[0].scrollIntoView({block: 'center'})", found)
        return found

    def press(self, item, label):
        self.find(f"#item-{item} figcaption")
        self.browser.find_element(By.XPATH, f"//*[@id='item-{item}']//button[text()='{label}']").click()

    def table(self, item):
        cells = "[...document.querySelector(arguments[0]).rows].map(row => [...row.cells].map(c => c.textContent))"
        headings, *rows = self.run(f"return {cells}", f"#item-{item} table")
        return pd.DataFrame(rows, columns=headings)

    def search(self, text):
        self.find("#gene-search").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)
        return self.table("genes"), self.find("#gene-count").text

    def card(self):
        return self.run("const card = document.getElementById('gene-card'); return card.hidden ? '' : card.innerText")

    def download(self, item, kind="CSV"):
        self.press(item, kind)
        path = self.downloads / f"{item}.{kind.lower()}"
        # Chromium reserves the name with an empty file, then moves the finished download over it.
        wait_for(lambda: path.exists() and path.stat().st_size and not any(self.downloads.glob("*.crdownload")))
        return path


@pytest.fixture
def show(browser, folders, tmp_path):
    yield lambda name, width=1200: Page(browser, folders[name], tmp_path, width)
    assert browser.get_log("browser") == []
    assert browser.execute_script("return [window.ran, performance.getEntriesByType('resource').length]") == [None, 0]


def ranked(page):
    return staging.core.storage.read_csv(page.folder / "genes" / "ranked.csv")


@pytest.mark.parametrize("name", PAGES)
def test_tables_sort_and_download_and_links_lead_somewhere(name, show):
    page, item = show(name), "grid" if name == PAGES[-1] else "overall"
    heading = "ROC AUC" if item == "grid" else "Mean (95% interval)"
    for ascending in (True, False):
        page.press(item, heading)
        means = [float(cell.split()[0]) for cell in page.table(item)[heading]]
        assert means == sorted(means, reverse=not ascending)
    saved = pd.read_csv(page.download(item), dtype=str, keep_default_na=False)
    assert saved.to_numpy().tolist() == page.table(item).to_numpy().tolist()
    assert page.download("roc_pr", "SVG").read_bytes() == (page.folder / "figures" / "roc_pr.svg").read_bytes()
    assert page.run("return [...document.links].filter(link => !document.querySelector(link.hash)).length") == 0
    labels = page.run("return [...document.querySelectorAll('figcaption b')].map(b => b.textContent.split('.')[0])")
    for word in ("Figure", "Table"):
        numbers = [int(label.split()[1]) for label in labels if label.startswith(word)]
        assert numbers == list(range(1, len(numbers) + 1))
    page.find("nav a[href='#methods']").click()
    page.browser.back()
    wait_for(lambda: "#" not in page.browser.current_url)


@pytest.mark.parametrize("name", WITH_GENES)
def test_search_covers_every_probe_and_survives_back(name, show):
    page = show(name)
    unlisted = min({f"g{at:04d}" for at in range(100, 400)} - set(ranked(page)["feature"]))
    found, message = page.search(unlisted.upper())
    assert list(found["Probe"]) == [unlisted] and message == "1 probe of the 400 measured."
    probes = pd.read_csv(page.folder / "genes" / "all_probes.csv", index_col="feature")
    assert float(found["log2 fold change"][0]) == pytest.approx(probes.at[unlisted, "log2_fold_change"], abs=0.006)
    found, message = page.search(f"g0003, APOE {unlisted}")
    assert set(found["Probe"]) == {"g0003", unlisted} and message.startswith("APOE was not measured")
    assert page.search("moderate risk")[1].startswith(f"{(ranked(page)['category'] == 'moderate_risk').sum()} probe")
    page.search("g0003")
    page.browser.get((page.folder / "figures" / "flow.png").as_uri())
    page.browser.back()
    wait_for(lambda: list(page.table("genes")["Probe"]) == ["g0003"])


@pytest.mark.parametrize("name", WITH_GENES)
def test_clicking_a_row_or_a_point_shows_the_gene_and_back_shows_the_last(name, show):
    page = show(name)
    first = page.table("genes")["Probe"][1]
    page.find("#gene-table tbody tr:nth-child(2) button").click()
    wait_for(lambda: first in page.card())
    marks = page.run("return ['circle', 'rect'].map(tag => document.querySelectorAll(`#gene-card ${tag}`).length)")
    assert marks == {"genes": [90, 2], "export": [2, 0], "empty lists": [90, 3], "cohorts": [120, 3]}[name]

    # Where Matplotlib itself drew the topmost point.
    top = pd.read_csv(page.folder / "genes" / "all_probes.csv").nsmallest(1, "p").iloc[0]
    drawn = staging.open_run(page.folder.parent / name.replace("export", "genes")).figure("volcano")
    x, y = drawn.axes[0].transData.transform((top["log2_fold_change"], -np.log10(top["p"])))
    volcano = page.find("#item-volcano svg")
    scale = volcano.size["width"] / drawn.bbox.width
    offset = (x * scale - volcano.size["width"] / 2, (drawn.bbox.height - y) * scale - volcano.size["height"] / 2)
    ActionChains(page.browser, 0).move_to_element_with_offset(volcano, *map(round, offset)).click().perform()
    wait_for(lambda: top["feature"] in page.card())
    page.browser.back()
    wait_for(lambda: first in page.card())
    page.find("#gene-card button").click()
    wait_for(lambda: not page.card())


def test_the_gene_table_sorts_all_its_rows_and_users_text_stays_text(show):
    page = show("genes")
    page.press("genes", "Effect (SD)")
    assert page.table("genes")["Probe"][0] == ranked(page).nsmallest(1, "effect")["feature"].iloc[0]
    page.find("#gene-more").click()
    assert len(page.table("genes")) == len(ranked(page)) > 40
    with page.download("genes").open(encoding="utf-8-sig") as file:
        saved = list(csv.DictReader(file))
    assert [float(row["effect"]) for row in saved] == sorted(ranked(page)["effect"])
    assert {SCRIPT, f"'{FORMULA}"} < {row["symbol"] for row in saved}
    assert list(page.search("<SCRIPT>")[0]["Gene"]) == [SCRIPT]
    page.find("#gene-table tbody button").click()
    wait_for(lambda: SCRIPT in page.card() and "<b>high</b>" in page.card())
    page.run("navigator.clipboard.writeText = async text => window.copied = text")
    page.press("genes", "Copy")
    assert page.run("return window.copied").splitlines()[1].split("\t")[:2] == [SCRIPT, "g0000"]


@pytest.mark.parametrize("name", PAGES)
def test_a_phone_needs_no_zoom(name, show):
    page = show(name, 390)
    assert page.run("return document.documentElement.scrollWidth") <= 390
    pixels_a_point = page.run("return [...document.querySelectorAll('.panels svg')].map(one => one.getScreenCTM().a)")
    images = (path.read_text() for path in (page.folder / "figures").glob("*.svg"))
    smallest = min(float(size) for image in images for size in re.findall(r"font(?:-size)?: [^;\"]*?([\d.]+)px", image))
    assert smallest * min(pixels_a_point) >= 8


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler's pdftotext is not installed")
@pytest.mark.parametrize("name", PAGES)
def test_paper_keeps_every_row_and_column_and_each_caption_with_its_figure(name, show, tmp_path):
    page = show(name)
    if name in WITH_GENES:
        page.search("g0003")
    printed = page.browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})
    (tmp_path / "report.pdf").write_bytes(base64.b64decode(printed["data"]))
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    if name in WITH_GENES:
        rows = re.findall(r"(g\d{4}) +(?:risk|moderate|suppressor|unsupported|broad|stage)\D+((?:\S+ +){6}\S+)", text)
        assert [probe for probe, _ in rows] == list(ranked(page)["feature"])
        q = [float(numbers.split()[4]) for _, numbers in rows]
        assert q == pytest.approx(list(ranked(page)["q"]), rel=0.06) and "SHAP|" in text
    else:
        assert len(re.findall(r"(?m)^ *Weak.*\(\d\.\d{3} to .*\(\d\.\d{3} to ", text)) == len(page.table("grid")) == 8
    drawn = {"Flow of participants": "in the source", "Discrimination": "ROC (area)", "Calibration.": "Observed share"}
    for sheet in text.split("\f"):
        assert all(words in sheet for title, words in drawn.items() if re.search(rf"Figure \d+\. {title} ", sheet))
