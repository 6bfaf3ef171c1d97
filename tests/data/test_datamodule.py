"""The DataModules, with a Trainer of the user's own and as the source of the built-in ensemble's rows."""

import lightning
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import staging
from helpers import auc, expression, markers, training
from staging.core.quiet import quiet_libraries
from staging.data.datamodule import TrainingDataModule, rows_of
from staging.nn.supervised import Supervised
from staging.run.datamodule import SplitDataModule


def test_no_early_stopping_row_is_trained_on_or_oversampled_from():
    folds = [module.fold() for module in TrainingDataModule(training()).each_fold()]
    assert sorted(np.concatenate([fold.stopping for fold in folds])) == list(range(120))
    for number, fold in enumerate(folds):
        assert len(fold.y) > 120 - len(fold.stopping), "nothing was oversampled"
        moved = training()
        moved.x[fold.stopping] += 1000
        np.testing.assert_array_equal(TrainingDataModule(moved).each_fold()[number].fold().x, fold.x)


def test_the_loaders_give_real_rows_for_stopping_and_the_studys_own_held_out_rows(train):
    data = expression(classes=("CN", "CN", "CN", "AD"), shift=0.2)
    module, cohort = staging.GeneDataModule(*data, resplit=1), staging.inspect(*data).cohort
    module.setup("fit")
    inputs = module.prepared.transform.apply(cohort, np.arange(90)).astype(np.float32)
    real = {row.tobytes(): name for name, row in zip(cohort.samples.index, inputs, strict=True)}
    fit, stopping, held = (
        {real.get(row.tobytes()) for row in rows_of(loader)[0]}
        for loader in (module.train_dataloader(), module.val_dataloader(), module.test_dataloader())
    )
    run = train(*data, model="lda", resplits=2)
    assert held == set(run.predictions.query("resplit == 1")["sample_id"])
    assert module.inputs == run.table("panels").query("resplit == 1")["feature"].tolist()
    assert None in fit and not fit & stopping
    assert (fit | stopping) - {None} == set(data[0].index) - held


def test_screening_in_chunks_chooses_the_same_panel_as_all_at_once():
    chunked, whole = (kind(*expression(columns=9000)).prepared for kind in (staging.GeneDataModule, SplitDataModule))
    assert chunked.transform.inputs == whole.transform.inputs
    assert chunked.logit_spread == pytest.approx(whole.logit_spread, rel=1e-3)


@pytest.mark.parametrize("kind", ["GeneDataModule", "ClinicalDataModule"])
def test_a_checkpoint_restores_the_panel_and_is_refused_for_other_people(kind, tmp_path, monkeypatch):
    data, kind = expression(columns=30) if kind == "GeneDataModule" else (markers(),), getattr(staging, kind)
    module, path = kind(*data), tmp_path / "last.ckpt"
    network = Supervised(
        torch.nn.Linear(len(module.inputs), len(module.classes)), torch.nn.CrossEntropyLoss(), torch.optim.Adam
    )
    options = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    with quiet_libraries():
        (trainer := lightning.Trainer(max_epochs=1, **options)).fit(network, datamodule=module)
        trainer.save_checkpoint(path)
        (resumed := lightning.Trainer(max_epochs=2, **options)).fit(
            network, kind(*data), ckpt_path=path, weights_only=True
        )
        assert resumed.global_step == 2 * trainer.global_step
        with pytest.raises(staging.InputError, match="learnt from other people"):
            lightning.Trainer(max_epochs=2, **options).fit(network, kind(*data, resplit=1), ckpt_path=path)
    monkeypatch.setattr(SplitDataModule, "prepare", None)
    restored = kind.load_from_checkpoint(path, **dict(zip(("table", "samples"), data, strict=False)))
    np.testing.assert_array_equal(restored.held_out(), module.held_out())


def test_overriding_a_loader_changes_what_the_built_in_ensemble_learns(train):
    class Mislabelled(staging.ClinicalDataModule):
        def train_dataloader(self):
            return DataLoader([(x, 1 - y) for x, y in super().train_dataloader().dataset], 16)

    assert auc(train(markers(), modality="clinical", modality__datamodule=Mislabelled, resplits=1)) < 0.5


def test_an_option_that_a_datamodule_would_ignore_is_an_error():
    with pytest.raises(staging.InputError, match="would ignore model"):
        staging.GeneDataModule(*expression(), model="svm")
