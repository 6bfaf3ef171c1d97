"""The GPU's routes. Each test runs with the CPU standing in for the card, and on a real one if there is one."""

import os
import sys
from dataclasses import replace

import lightning
import numpy as np
import pandas as pd
import pytest
import torch

import staging
from helpers import auc, expression, markers
from staging import InputError, cli
from staging.core import device
from staging.core.config import from_options
from staging.data.splits import make_splits
from staging.run import stages
from staging.run.arms import study_arms
from staging.run.devices import Devices
from staging.run.plan import Plan
from staging.selection import floating, ridge_blend

NO_GPU = pytest.mark.skipif(not torch.cuda.device_count(), reason="there is no GPU")


class Net(torch.nn.Linear):
    pass


class LightningNet(lightning.LightningModule):
    def __init__(self, inputs, classes):
        super().__init__()
        self.layer = torch.nn.Linear(inputs, classes)

    def forward(self, x):
        return self.layer(x)

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_GPU])])
def card(request, monkeypatch):
    monkeypatch.setattr(Devices, "choose", lambda name: Devices(request.param, True) if name == "gpu" else Devices())
    return request.param


def arms_of(table, samples=None, **options):
    plan = Plan.of(from_options(options, in_memory=True))
    cohort, settings = plan.inspect(table, samples).cohort, plan.settings
    return study_arms(cohort, make_splits(cohort, settings.split, settings.resplits, settings.seed), plan)


@pytest.mark.skipif(torch.cuda.device_count() > 0, reason="there is a GPU")
def test_an_absent_gpu_is_an_error(train):
    with pytest.raises(InputError, match="finds no CUDA GPU"):
        train(markers(), modality="clinical", accelerator="gpu")


@pytest.mark.parametrize("kind", ["log", "counts", "gaps"])
def test_splits_share_each_kernel_and_choose_the_cpus_panels(kind, card, monkeypatch):
    table, samples = expression(columns=1300)
    table = np.round(2 ** (table - table.mean() + 3)) if kind == "counts" else table
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.02) if kind == "gaps" else table
    arm, sizes = arms_of(table, samples, resplits=3, selection__shortlist=60)[0], []
    expected = [stages.prepare(arm, split) for split in arm.splits]
    for module, name in ((ridge_blend, "_candidates"), (floating, "_Sweep")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda x, *rest, real=real: sizes.append((type(x), len(x))) or real(x, *rest))
    with device.using(card):
        found = device.together([lambda split=split: stages.prepare(arm, split) for split in arm.splits])
    assert {kind for kind, _ in sizes} == {torch.Tensor} and max(size for _, size in sizes) > 6
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.transform.inputs == theirs.transform.inputs
        np.testing.assert_allclose(ours.unseen, theirs.unseen, atol=0.02)


def test_a_study_gives_the_cpus_results_and_either_can_follow_the_other(card, train, genes):
    runs = [train(*genes, accelerator=name, permutations=2, resplits=2) for name in ("gpu", "cpu", "gpu")]
    assert [set(run.record["devices"].values()) for run in runs] == [{"gpu"}, {"cpu"}, {"gpu"}]
    for run in runs[::2]:
        pd.testing.assert_frame_equal(run.predictions, runs[1].predictions, atol=2e-3)
        pd.testing.assert_frame_equal(run.table("explain/shap"), runs[1].table("explain/shap"), atol=2e-3)
        assert run.metrics["permutation"]["null"] == pytest.approx(runs[1].metrics["permutation"]["null"], abs=0.02)


def test_permutations_resume_on_several_workers(card, train, genes, tmp_path, monkeypatch):
    options = {"accelerator": "gpu", "permutations": 3, "resplits": 1}
    expected = train(*genes, **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Devices, "workers", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        train(*genes, **options, out=tmp_path / "resumed")
    resumed = train(*genes, **options, workers=2, out=tmp_path / "resumed")
    assert resumed.record["reused"]["score"] > 0
    assert resumed.metrics["permutation"]["null"] == pytest.approx(expected.metrics["permutation"]["null"], abs=1e-3)


@pytest.mark.parametrize("model", [Net, LightningNet])
def test_a_network_of_your_own(model, card, train):
    options = {"modality": "clinical", "model": model, "model__max_epochs": 8, "resplits": 1}
    options |= {"model__learning_rate": 0.1} if model is Net else {}
    run = train(markers(), accelerator="gpu", workers=2, **options)
    assert run.record["devices"]["networks"] == "gpu" and auc(run) > 0.8
    pd.testing.assert_frame_equal(run.predictions, train(markers(), **options).predictions, atol=0.01)


def test_a_sweep(card, train, tmp_path):
    markers().to_csv(tmp_path / "markers.csv", index=False)
    words = ["train", "-m", "seed=0,1", "modality=clinical", "resplits=1", "workers=1", "accelerator=gpu"]
    assert cli.main([*words, f"data.path={tmp_path}/markers.csv", f"out={tmp_path}/sweep"]) == 0
    assert all(staging.open_run(tmp_path / "sweep" / name).record["devices"]["networks"] == "gpu" for name in "01")


def test_auto_takes_the_card_only_for_heavy_work():
    auto, main = Devices("cpu"), arms_of(*expression())[0]
    wide = replace(main.pipeline, learner=main.pipeline.learner.replace(hidden=(512, 512)))
    assert not auto.trains(main, 16) and auto.trains(replace(main, pipeline=wide), 16)
    assert not auto.permutes and Devices("cpu", insists=True).permutes


def test_a_card_that_is_listed_but_unusable_is_left_alone_or_named(monkeypatch):
    def too_old():
        raise RuntimeError("the driver is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", too_old)
    main = arms_of(*expression(), model__hidden=[512, 512])[0]
    assert not Devices.choose("auto").trains(main, 2)
    with pytest.raises(InputError, match="driver is too old"):
        Devices.choose("gpu").trains(main, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only there")
@pytest.mark.parametrize("spoilt", [False, True])
def test_workers_for_the_card_are_forked_unless_that_spoils_it(spoilt, monkeypatch):
    def free_and_total():
        if spoilt and os.getpid() != parent:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        asked.append(os.getpid())
        return 7e9, 80e9

    parent, asked = os.getpid(), []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "mem_get_info", free_and_total)
    workers = Devices("cuda").workers(arms_of(*expression()), 16)
    assert (workers._count, workers._gpu, asked) == ((2, "fresh", [parent]) if spoilt else (2, "forked", []))
