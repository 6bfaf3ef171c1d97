import re
import shlex
from pathlib import Path

import pytest

from staging import open_run
from staging.cli import main
from staging.settings import Settings
from staging.storage import read_csv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text()))


def commands(page):
    return [
        shlex.split(line, comments=True)[1:] for line in blocks(page, "sh").splitlines() if line.startswith("staging ")
    ]


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for words in commands(ROOT / "docs" / "tutorial.md"):
        assert main(words + ["resplits=3"] * (words[0] == "train")) == 0, capsys.readouterr().err
    for name in ("first", "frozen", "refit"):
        run = open_run(tmp_path / "runs" / name)
        assert run.metrics["auc"]["macro"]["mean"] > 0.6
        assert run.record["simulated"]
    assert len(read_csv(tmp_path / "scored.csv")) == 5
    assert (tmp_path / "public" / "report.html").is_file()


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs" / "python.md", "python"), names := {})
    assert set(names["run"].table("genes/ranked")["feature"][:2]) == {"gene0", "gene1"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_training_commands_are_valid_and_links_lead_somewhere(page):
    for words in commands(page):
        assert words[0] != "train" or main([*words, "--config"]) == 0, words
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], anchor


def test_every_option_is_documented():
    set_by_a_choice = {"kind", "name", "method", "datamodule", "genes", "clinical"}
    text = (ROOT / "docs" / "options.md").read_text()
    for section, value in Settings().model_dump().items():
        names = (
            [f"{section}.{key}" for key in value if key not in set_by_a_choice]
            if isinstance(value, dict)
            else [section]
        )
        assert not [name for name in names if f"`{name}`" not in text]
