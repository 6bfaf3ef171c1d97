import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import staging
from helpers import ROOT, markers, running, wait_for
from staging import open_run
from staging.cli import main
from staging.core.config import COMPONENTS, choices, target_of
from staging.core.settings import Section, Settings
from staging.core.storage import read_csv
from staging.core.targets import resolve
from staging.report.summary import verdict
from staging.run.folder import Run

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
    for name in ("first", "frozen", "refit", "ten", "both"):
        run = open_run(tmp_path / "runs" / name)
        assert run.metrics["auc"]["macro"]["mean"] > 0.6
        assert run.record["simulated"]
        assert "calibration has failed" not in " ".join(verdict(run)), "the series share their biology"
    assert len(read_csv(tmp_path / "scored.csv")) == 5
    assert (tmp_path / "public" / "report.html").is_file()


def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs" / "python.md", "python"), names := {})
    assert set(names["run"].table("genes/ranked")["feature"][:2]) == {"gene0", "gene1"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_training_commands_are_valid_and_links_lead_somewhere(page):
    for words in commands(page):
        assert words[0] != "train" or "my_lab" in " ".join(words) or main([*words, "--config"]) == 0, words
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], anchor


def test_every_option_is_documented():
    text = (ROOT / "docs" / "options.md").read_text()
    names = set()
    for section, value in Settings().as_mapping().items():
        names |= {f"{section}.{key}" for key in value.as_mapping()} if isinstance(value, Section) else {section}
    for group in COMPONENTS:
        names |= {f"{group}.{key}" for name in choices(group) for key in resolve(target_of(group, name)).model_fields}
    set_by_a_choice = r".*\._name_|modality\.(name|genes|clinical)|.*\._target_"
    assert not [name for name in names if f"`{name}`" not in text and not re.fullmatch(set_by_a_choice, name)]


def test_the_page_on_extending_runs_from_a_wheel_and_resumes_after_a_kill(tmp_path):
    page, site = ROOT / "docs" / "extending.md", tmp_path / "site"
    package, *snippets = re.findall(r"(?s)```python\n(.*?)```", page.read_text())
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "build", "runs", "tests", "__pycache__")
    shutil.copytree(ROOT, tmp_path / "staging", ignore=ignored)
    (tmp_path / "lab" / "my_lab").mkdir(parents=True)
    (tmp_path / "lab" / "my_lab" / "__init__.py").write_text(package)
    (tmp_path / "lab" / "pyproject.toml").write_text('[project]\nname = "my-lab"\nversion = "1"\n')
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "wheel", *offline, "./staging", "./lab"], cwd=tmp_path, check=True)
    subprocess.run([*pip, "install", *offline, "--target", site, *tmp_path.glob("*.whl")], check=True)

    (work := tmp_path / "work" / "configs" / "model").mkdir(parents=True)
    (work / "gated.yaml").write_text(blocks(page, "yaml"))
    place = {"cwd": (work := tmp_path / "work"), "env": os.environ | {"PYTHONPATH": str(site)}}
    table = markers(120).assign(MMSE=lambda found: (27 - found["strong"]).round().clip(upper=30))
    table.drop(columns="label").to_csv(work / "markers.csv", index=False)
    train, predict = ([sys.executable, "-m", "staging", *words] for words in commands(page))
    with running(*train, "resplits=4", "workers=1", **place) as process:
        wait_for((work / "runs" / "gated" / "resplits" / "01" / "score.npz").exists)
        process.kill()
    subprocess.run([*train, "resplits=4"], check=True, capture_output=True, **place)
    run = open_run(work / "runs" / "gated")
    assert run.record["reused"]["score"] > 0 and run.metrics["auc"]["macro"]["mean"] > 0.8
    assert run.classes == ["unimpaired", "impaired"] and "MMSE" not in set(run.table("panels")["feature"])
    assert "gradient_norm" in pd.read_csv(run.path / "logs" / "03" / "metrics.csv")
    assert (run.path / "model" / "model.safetensors").is_file()

    untrusted = subprocess.run(predict[:-1], capture_output=True, text=True, **place)
    assert untrusted.returncode == 2 and predict[-1] in untrusted.stderr
    code = f"import staging.cli; assert {str(site)!r} in staging.__file__; assert not staging.cli.main({predict[3:]})"
    subprocess.run([sys.executable, "-c", "\n".join([code, *snippets])], check=True, **place)
    assert len(read_csv(work / "scored.csv")) == 120


def test_every_public_signature_can_be_read():
    public = [*(getattr(staging, name) for name in staging.__all__), Run]
    methods = [found for kind in public if isinstance(kind, type) for found in vars(kind).values()]
    assert len([inspect.signature(found) for found in (*public, *methods) if inspect.isfunction(found)]) > 50
