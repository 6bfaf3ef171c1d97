import io
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml

from helpers import markers
from staging import open_run
from staging.cli import _COMMANDS, main
from staging.core.config import GROUPS, choices, from_options, parse_words
from staging.core.storage import read_csv
from staging.run.plan import Plan


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train resplit=3", "Did you mean 'resplits'"),
        ("train label=x", "Did you mean 'data.label'"),
        ("train modality=gene", "Did you mean 'genes'"),
        ("train resplits=0", "resplits=0 is not valid"),
        ("train seed=1,2", "--multirun"),
        ("train data=table data.path=my file.csv", "Put quotes round"),
        ("train data=table data.path=absent.csv", "absent.csv does not exist"),
        ("train data=simulated data.path=X.csv", "data=simulated has no option 'data.path'"),
        ("train data.path=absent.csv", "absent.csv does not exist"),
        ("train data=adni", "needs data.dir"),
        ("train model=svm model.hidden=[512]", "model=svm has no option 'model.hidden'. Add model=mlp"),
        ("train model.params.C=1", "model=mlp has no option 'model.params'"),
        ("train model.membres=2", "Did you mean 'model.members'"),
        ("train selection=none selection.shortlist=5", "selection=none has no option"),
        ("train task.horizons=[2]", "Add task=conversion"),
        ("train sampler=borderline_smote model.oversample=false", "would be ignored"),
        ("train model._target_=sklearn.svm.SVC model.c=1", "Unknown option 'model.c' for SVC"),
        ("train model._target_=torch.nn.Linear model.width=3", "unexpected keyword argument 'width'"),
        ("train model._target_=torch.nn.Linear model.trainer.precison=16", "Did you mean 'precision'"),
        ("train model._target_=absent.Net", "cannot be imported"),
        ("train selection._target_=json.JSONDecoder", "not a subclass of staging.Selector"),
        ("train out=runs/${sede}", "cannot be resolved"),
        ("train --resplit 5", "Did you mean 'resplits'"),
        ("train -x", "has no flag -x"),
        ("report nowhere", "nowhere is not a run folder"),
        ("report nowhere else", "'else' is not of the form"),
        ("share nowhere", "needs out="),
        ("train model=cox", "task=conversion"),
        ("train selection=fixed", "selection.file"),
        ("predict data=table", "needs run="),
        ("predict run=nowhere data=table", "holds no model"),
        ("report run=nowhere", "not a run folder"),
        ("fetch 63060", "not an accession"),
    ],
)
def test_mistakes_get_a_short_message_and_leave_no_folder(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    error = capsys.readouterr().err
    assert message in error and len(error) < 400
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("word", ["--help", "resplit=3"])
def test_help_and_typos_import_nothing_heavy(word):
    code = (
        f"import sys; from staging.cli import main; main(['train', '{word}']); print({{'torch', 'numpy'}} & "
        "set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("set()\n")


@pytest.mark.parametrize("command", _COMMANDS)
def test_each_command_has_its_own_help(command, capsys):
    assert main([command, "--help"]) == main(["help", command]) == 0
    text = capsys.readouterr().out
    assert f"usage: staging {command} " in text and f"example:\n  staging {command} " in text
    assert ("resplits=" in text) == (command == "train")


def test_the_version(capsys):
    assert main(["--version"]) == 0 and capsys.readouterr().out.strip() == version("ad-staging")


def test_flags_are_options_and_the_config_is_short_commented_and_true(capsys):
    flags = ["--resplits", "5", "--leakage-demo", "seed=2", "--split.test-size=0.2", "--data.where", "age >= 65"]
    assert main(["train", *flags, "--config"]) == 0
    short = yaml.safe_load(text := capsys.readouterr().out)
    assert (short["resplits"], short["leakage_demo"], short["seed"], short["split"]["test_size"]) == (5, True, 2, 0.2)
    assert short["data"]["where"] == "age >= 65" and len(text.splitlines()) < 70 and text.count("# ") > 25
    assert main(["train", *flags, "--full-config"]) == 0
    whole = yaml.safe_load(capsys.readouterr().out)
    for name, value in short.items():
        assert value == ({key: whole[name][key] for key in value} if isinstance(value, dict) else whole[name])


@pytest.mark.parametrize(
    ("options", "source"),
    [
        ({"data.path": "X.csv"}, "table"),
        ({"data": {"dir": "ADNI"}, "experiment": "kim"}, "adni"),
        ({"data__source": "GSE1", "data__path": "values.txt"}, "geo"),
        ({"data.path": None}, "simulated"),
        ({"data._target_": "json.JSONDecoder", "data.path": "X.csv"}, "JSONDecoder"),
    ],
)
def test_files_imply_their_source(options, source):
    assert from_options(options).data.name == source


def test_paths_and_names_are_taken_as_typed():
    words = [
        "data.path=/données/a b, [c].csv",
        "data.classes=[D-,BCR/ABL, 01,'a, b']",
        "data.where=age >= 65",
        "+seed=3",
    ]
    settings = from_options(parse_words(words))
    assert (settings.data.path, settings.data.where, settings.seed) == ("/données/a b, [c].csv", "age >= 65", 3)
    assert settings.data.classes == ("D-", "BCR/ABL", "01", "a, b")


@pytest.mark.parametrize(("group", "choice"), [(group, choice) for group in GROUPS for choice in choices(group)])
def test_every_choice_composes(group, choice):
    needs = {"cox": {"task": "conversion"}, "fixed": {"selection.features": ["A"]}}.get(choice, {})
    settings = from_options({group: choice, **needs})
    assert settings != from_options({}) if group == "experiment" else getattr(settings, group).name == choice
    Plan.of(settings)


def test_the_command_line_overrides_your_own_recipe(tmp_path, capsys):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /modality: clinical\nresplits: 7\nseed: 1\n"
    )
    assert main(["train", "--config-dir", str(tmp_path), "experiment=mine", "seed=2", "--config"]) == 0
    found = yaml.safe_load(capsys.readouterr().out)
    assert (found["resplits"], found["seed"], found["split"]["test_size"]) == (7, 2, 0.25)


def test_a_sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("staging.report.page.write_report", lambda run: None)
    markers().to_csv(path := tmp_path / "a,b.csv", index=False)
    words = [
        "modality=clinical",
        "data=table",
        f"data.path={path}",
        "resplits=2",
        "workers=1",
        f"out={tmp_path / 'sweep'}",
    ]
    assert main(["train", "--multirun", "model=lda,cart", "seed=range(2)", *words]) == 0
    found = [open_run(tmp_path / "sweep" / str(number)).settings for number in range(4)]
    assert [(one.model.name, one.seed) for one in found] == [("lda", 0), ("lda", 1), ("cart", 0), ("cart", 1)]
    table = read_csv(tmp_path / "sweep" / "sweep.csv")
    assert list(table)[:4] == ["run", "model", "seed", "auc"] and table["auc"].is_monotonic_decreasing
    assert table["auc"][0] == pytest.approx(
        open_run(tmp_path / "sweep" / str(table["run"][0])).metrics["auc"]["macro"]["mean"]
    )
    assert "optimistic" in table["note"][0] and "optimistic" in capsys.readouterr().out


def test_output_that_the_terminal_cannot_encode_does_not_crash(tmp_path, monkeypatch):
    markers(classes=("Aβ-", "Aβ+")).to_csv(path := tmp_path / "table.csv", index=False)
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["inspect", "modality=clinical", "data=table", f"data.path={path}"]) == 0
    assert rb"A\u03b2+" in stream.buffer.getvalue()


def test_interpolation_comes_after_overrides_as_in_hydra(tmp_path, monkeypatch):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(
        "# @package _global_\nout: /runs/s${seed}\nmodel: {members: 3}\n"
    )
    monkeypatch.setenv("COLUMN", "dx")
    words = [f"config_dir={tmp_path}", "experiment=mine", "seed=3", "data.label=${oc.env:COLUMN}"]
    settings = from_options(parse_words([*words, "resplits=${model.patience}", "~model.members"]))
    assert (settings.out, settings.data.label, settings.resplits, settings.model.options) == ("/runs/s3", "dx", 6, {})
    assert from_options(parse_words([*words, "out=/runs/${model.name}"])).out == "/runs/mlp"


def test_a_recipes_options_for_its_model_do_not_bind_another():
    assert (
        Plan.of(from_options({"experiment": "paper", "model": "lda", "selection": "sfbs"})).pipeline.selector.criterion
        == "least_squares"
    )


def test_markers_given_as_genes_and_a_continuous_label_are_told_so(tmp_path, capsys):
    markers(40).to_csv(path := tmp_path / "table.csv", index=False)
    assert main(["inspect", f"data.path={path}"]) == 0
    assert "add modality=clinical" in capsys.readouterr().err
    assert main(["inspect", f"data.path={path}", "modality=clinical", "data.label=strong"]) == 2
    assert "The label is continuous" in capsys.readouterr().err
