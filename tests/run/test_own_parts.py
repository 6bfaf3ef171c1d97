"""Users' own networks, estimators, selectors, samplers, tasks and sources."""

import json
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from imblearn.under_sampling import RandomUnderSampler
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from staging.data_modules.genes import GeneDataModule
from xgboost import XGBClassifier

import staging
from helpers import auc, expression, markers, probabilities
from staging import InputError
from staging.core import targets
from staging.report.methods import methods_paragraph

CLINICAL = {"modality": "clinical", "resplits": 1}
QUICK = {**CLINICAL, "model__max_epochs": 3}


class Net(torch.nn.Sequential):
    def __init__(self, inputs, classes, width=4, activation=torch.nn.ReLU):
        super().__init__(
            torch.nn.Linear(inputs, width), torch.nn.BatchNorm1d(width), activation(), torch.nn.Linear(width, classes)
        )


class Lit(lightning.LightningModule):
    """It has no validation step of its own."""

    def __init__(self, inputs, classes, learning_rate=0.1):
        super().__init__()
        self.layer, self.learning_rate = torch.nn.Linear(inputs, classes), learning_rate

    def forward(self, x):
        return self.layer(x)

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.learning_rate)


@pytest.fixture
def untrusting(monkeypatch):
    """Forget what this process has been handed."""
    return lambda: monkeypatch.setattr(targets, "_TRUSTED", {})


def test_the_loss_optimiser_callbacks_and_trainer_options_are_used_by_a_real_trainer(train):
    seen = []

    class Spy(lightning.Callback):
        fits = 0

        def on_train_start(self, trainer, module):
            self.fits += 1
            optimizer = trainer.optimizers[0]
            seen.append(
                (self.fits, trainer.datamodule.name, trainer.precision, type(optimizer), optimizer.defaults["lr"])
            )

    own = {"optimizer": partial(torch.optim.SGD, lr=0.2), "callbacks": Spy(), "trainer": {"precision": "64-true"}}
    options = {**QUICK, **{f"model__{name}": value for name, value in own.items()}, "model": Net}
    plain = train(markers(), **options)
    assert sorted(seen) == [(1, name, "64-true", torch.optim.SGD, 0.2) for name in ("00", "final")]
    smoothed = train(markers(), **options, model__loss=torch.nn.CrossEntropyLoss(label_smoothing=0.5))
    assert not np.allclose(probabilities(smoothed), probabilities(plain))


def test_a_lightning_module_stops_early_at_its_best_epoch_and_logs_each_split(train):
    run = train(markers(), **CLINICAL, model=Lit, model__learning_rate=0.3, model__patience=2)
    losses = pd.read_csv(run.path / "logs" / "00" / "metrics.csv")["stopping_loss"].dropna().to_numpy()
    assert len(losses) == losses.argmin() + 3 == run.table("resplits")["epochs"][0] + 2
    assert auc(run) > 0.8 and "the neural network Lit (learning_rate=0.3)" in methods_paragraph(run)
    with pytest.raises(InputError, match=r"model\.loss would be ignored"):
        train(markers(), **CLINICAL, model=Lit, model__loss=torch.nn.NLLLoss())


def test_a_network_that_cannot_be_imported_gives_one_result_on_any_workers_and_validates(train, tmp_path):
    class Local(Net):
        pass

    options = {
        **QUICK,
        "resplits": 2,
        "model": Local,
        "model__activation": torch.nn.Tanh,
        "model__loss": torch.nn.CrossEntropyLoss(),
    }
    run = train(markers(), **options)
    np.testing.assert_array_equal(probabilities(train(markers(), **options, workers=2)), probabilities(run))
    assert staging.explain_sample(run, "m0x001")["local_fit"] > 0.5
    for mode in ("frozen", "refit"):
        found = staging.validate(
            run, markers(seed=1), mode=mode, training=(markers(), None), workers=1, out=tmp_path / mode
        )
        assert len(found.predictions) == 150


@pytest.mark.parametrize(
    ("model", "suffix"), [(Net, "safetensors"), (XGBClassifier(n_estimators=5, n_jobs=1), "skops")]
)
def test_a_stored_model_runs_no_code_until_it_is_trusted(model, suffix, train, untrusting):
    run = train(markers(), **(QUICK if model is Net else CLINICAL), model=model)
    expected, names = (
        staging.predict(run, markers(5)),
        json.loads((run.path / "model" / "model.json").read_text())["needs_trust"],
    )
    untrusting()
    for call in (partial(staging.predict, run.path, markers(5)), partial(staging.explain_sample, run.path, "m0x001")):
        with pytest.raises(InputError, match=f"needs code from outside staging: .*{names[0]}"):
            call()
    assert methods_paragraph(staging.open_run(run.path))
    pd.testing.assert_frame_equal(staging.predict(run.path, markers(5), trust=names), expected)
    (run.path / "model" / f"model.{suffix}").write_bytes(b"something else")
    with pytest.raises(InputError, match="not the file that was written"):
        staging.predict(run.path, markers(5))


@pytest.mark.parametrize("group", ["task", "model"])
def test_code_named_in_a_runs_settings_is_not_imported_unasked(group, train, tmp_path, monkeypatch):
    run = train(markers(), **CLINICAL, model="lda")
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    settings = yaml.safe_load((run.path / "config.yaml").read_text())
    settings[group]["_target_"] = "planted.Thing" + "s" * 99
    (run.path / "config.yaml").write_text(yaml.safe_dump(settings))
    with pytest.raises(InputError, match=r"needs code from outside staging: planted\.Thing"):
        staging.validate(run.path, markers(seed=1), mode="refit", training=(markers(), None), out=tmp_path / "v")


def test_a_pipeline_can_be_searched_and_a_changed_parameter_is_another_run(train, tmp_path):
    model = make_pipeline(PolynomialFeatures(), LogisticRegression())
    options = {
        **CLINICAL,
        "model": model,
        "model__search": {"logisticregression__C": [1e-3, 1e6]},
        "out": tmp_path / "kept",
    }
    assert train(markers(), **options).table("resplits")["searched logisticregression__C"][0] == 1e-3
    assert not hasattr(model[-1], "coef_"), "the user's own object is left unfitted"
    with pytest.raises(InputError, match=r"other settings \(model"):
        train(markers(), **options | {"model": make_pipeline(PolynomialFeatures(3), LogisticRegression())})


def test_an_overconfident_classifier_is_calibrated(train):
    table = markers(400)
    copies = {
        f"copy{number}": table["strong"] + np.random.default_rng(number).normal(0, 0.2, 400) for number in range(8)
    }
    run = train(table.assign(**copies), modality="clinical", selection="none", model=GaussianNB())
    assert 0.6 < run.metrics["calibration"]["AD"]["slope"] < 1.6


@pytest.mark.parametrize(
    ("model", "message"), [(Net(2, 2), "class, not an instance"), (PolynomialFeatures(), "no classifier")]
)
def test_what_is_no_model_is_an_error(model, message, train):
    with pytest.raises(InputError, match=message):
        train(markers(), **CLINICAL, model=model)


def test_a_selector_and_a_datamodules_hook_are_handed_training_rows_only(train, genes):
    seen = {}

    class Spy(staging.Selector):
        def select(self, candidates):
            seen["selector"] = len(candidates.x)  # the final model comes first
            return [candidates.names.index("g0001")]

    class Hooked(GeneDataModule):
        def candidates(self, preprocessor, fold):
            seen["hook"] = set(self.cohort.samples.index)
            return np.argsort(-self.cohort.features.values[self.rows].var(axis=0))[:20]

    run = train(*genes, selection=Spy, modality__datamodule=Hooked, model="lda", resplits=1)
    assert seen["hook"] == set(genes[0].index) - set(run.predictions["sample_id"])
    assert seen["selector"] == len(seen["hook"])
    assert run.table("panel")["feature"].tolist() == ["g0001"]


def test_a_scikit_learn_selector_cross_validates_by_person(train, monkeypatch):
    folds, fit = [], RFECV.fit
    monkeypatch.setattr(RFECV, "fit", lambda self, x, y: folds.append(self.cv) or fit(self, x, y))
    table = markers(120).assign(subject_id=np.arange(120) // 2, label=np.repeat(np.resize(["CN", "AD"], 60), 2))
    train(table, **CLINICAL, model="lda", selection=RFECV(LogisticRegression()))
    assert all(len(set(validation // 2)) * 2 == len(validation) for _, validation in folds[0])


def test_a_sampler_decides_the_rows_of_the_built_in_ensemble(train):
    table = markers(classes=("CN", "CN", "AD"))
    done = train(table, **CLINICAL, sampler=RandomUnderSampler(), model__members=1).table("resplits").iloc[0]
    assert done["CN after oversampling"] == done["AD before oversampling"] < done["CN before oversampling"]


def test_a_source_and_a_learner_of_your_own(train, untrusting):
    run = train(data=Generated(rows=60), model=Nearest, model__params={"sign": 1}, resplits=1)
    assert (run.record["source"], run.record["people"]) == ("Generated", 60) and auc(run) > 0.8
    untrusting()
    with pytest.raises(InputError, match="needs code"):
        staging.predict(run, data=Generated(rows=6))
    assert len(staging.predict(run, data=Generated(rows=6), trust=[Centroids])) == 6


class Generated(staging.Source):
    rows: int

    def tables(self):
        return expression(self.rows, 30, shift=2)


@staging.storable
@dataclass(frozen=True)
class Centroids(staging.Predictor):
    means: np.ndarray

    def output(self, x):
        return x @ self.means.T - (self.means**2).sum(axis=1) / 2


class Nearest(staging.RowsLearner):
    needs_calibration: ClassVar[bool] = True

    def fit_rows(self, training, sign):
        return Centroids(
            sign * np.array([training.x[training.y == code].mean(axis=0) for code in range(training.classes)])
        )


def test_arrays_and_lists_are_matched_by_position(genes):
    table, samples = genes
    cohort = staging.inspect(table.to_numpy(), samples["label"].tolist()).cohort
    np.testing.assert_allclose(cohort.features.values, table.to_numpy()[cohort.samples.index.astype(int)], rtol=1e-6)
    assert cohort.samples.loc["4", "label"] == "MCI"
