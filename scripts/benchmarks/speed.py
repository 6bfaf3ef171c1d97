"""Time and memory, against the stock libraries."""

from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from typing import Any

import lightning
import numpy as np
import pandas as pd
import torch
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch.utils.data import DataLoader, TensorDataset
from xgboost import XGBClassifier

import staging
from benchmarks.harness import Bench, arm_of, arms_of, show, simulated, timed
from staging.core.arrays import Array, top
from staging.core.settings import Settings
from staging.data.files.file import File
from staging.data.files.matrix import read_matrix
from staging.data.splits import fold_indices
from staging.models.base import Runtime
from staging.run.devices import Devices
from staging.run.engine import Engine
from staging.run.progress import Progress
from staging.run.stages import SplitState, fit_and_score
from staging.run.workers import allotted_cores, single_threaded
from staging.selection.floating import closed_form_sfbs, mlxtend_sfbs
from staging.selection.ranking import f_statistics

_STACK = "import torch, lightning, xgboost, imblearn, mlxtend.feature_selection, shap, lime.lime_tabular, pandas, hydra"


class PlainNetwork(lightning.LightningModule):
    """One network, written the usual way."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        layers = [(torch.nn.Linear(a, b), torch.nn.ReLU(), torch.nn.Dropout(0.2)) for a, b in pairwise(widths)]
        self.layers = torch.nn.Sequential(*[part for layer in layers for part in layer][:-2])

    def training_step(self, batch: Any) -> torch.Tensor:
        """The loss of one minibatch."""
        return torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Adam."""
        return torch.optim.Adam(self.parameters(), weight_decay=2e-4)


def plain_fit(x: Array, y: Array, hidden: tuple[int, ...], batch: int, epochs: int) -> None:
    """One Lightning fit of one network."""
    loader = DataLoader(TensorDataset(torch.tensor(x, dtype=torch.float32), torch.tensor(y)), batch, shuffle=True)
    quiet: dict[str, Any] = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    lightning.Trainer(accelerator="cpu", devices=1, max_epochs=epochs, **quiet).fit(
        PlainNetwork(x.shape[1], *hidden, y.max() + 1), loader
    )


@cache
def _training_rows() -> tuple[Array, Array]:
    arm = arm_of(*simulated())
    return arm.cohort.features.values[arm.splits[0].train], arm.cohort.y[arm.splits[0].train]


@cache
def _sfbs_times() -> tuple[float, float, bool]:
    x, y = _training_rows()
    fold = np.arange(len(y)) % 5
    x = StandardScaler().fit_transform(x[:, top(f_statistics(x - x.mean(axis=0), y, fold)[0], 100)].astype(float))
    with single_threaded():
        ours, path = min(
            (timed(closed_form_sfbs, x, y[:, None] * 1.0, fold_indices(fold)) for _ in range(5)), key=lambda run: run[0]
        )
    theirs, reference = timed(
        mlxtend_sfbs, x, y, fold_indices(fold), LinearRegression(), "neg_mean_squared_error", allotted_cores()
    )
    return ours, theirs, bool((path.subsets == reference.subsets).all())


def sfbs(bench: Bench) -> None:
    """Closed-form SFBS against mlxtend on all cores."""
    ours, theirs, same = _sfbs_times()
    show([{"ours s (best of 5)": ours, "mlxtend s": theirs, "times faster": theirs / ours, "same subsets": same}])


def study(bench: Bench) -> None:
    """Whole commands against one stock XGBoost fit, and the cost of one resplit of the stock pipeline."""
    x, y = _training_rows()
    stock = timed(XGBClassifier().fit, x, y)[0]
    network = 20 * timed(plain_fit, x[:, :95], y, (20, 20), 5, 10)[0]
    # mlxtend scores a number of subsets that grows with the square of the features; each costs more, too.
    pipeline = stock + 9 * _sfbs_times()[1] + network
    stack = bench.python("-c", _STACK).seconds
    show(
        [
            {
                "XGBoost fit s": stock,
                "mlxtend from 300 s (extrapolated)": 9 * _sfbs_times()[1],
                "200 epochs s (from 10)": network,
                "stock pipeline s": pipeline,
                "imports s": stack,
            }
        ]
    )
    genes = bench.weighed("train", *simulated())
    runs = {
        "default genes / XGBoost fit": (genes, stock),
        "default clinical / XGBoost fit": (bench.weighed("train", "modality=clinical", *simulated()), stock),
        "--help / imports": (bench.python("-m", "staging", "--help"), stack),
        "mistyped option / imports": (bench.python("-m", "staging", "train", "resplit=3", status=2), stack),
    }
    show(
        [
            {
                "work": name,
                "s": run.seconds,
                "GB": run.gigabytes,
                "GB summed RSS": run.resident_gigabytes,
                "times faster": peer / run.seconds,
            }
            for name, (run, peer) in runs.items()
        ]
    )
    show([staging.open_run(genes.out).record["seconds"]])


def paper(bench: Bench) -> None:
    """One resplit of the paper's recipe alone, on one core, and the whole command."""
    arm = arm_of("experiment=paper", *simulated())
    with single_threaded():
        alone = timed(fit_and_score, arm, [SplitState(arm.splits[0])], Runtime())[0]
    run = bench.command("train", "experiment=paper", *simulated(), weigh=True)
    show([{"one resplit s": alone, "command s": run.seconds, "GB": run.gigabytes}])


def reading(bench: Bench) -> None:
    """Reading a matrix either way round, and scoring 1,000 new samples."""
    cohort, folder = arm_of(*simulated()).cohort, bench.scratch()
    table = pd.DataFrame(cohort.features.values, cohort.samples.index, cohort.features.names)
    paths = {"probes in rows": folder / "down.csv", "samples in rows": folder / "across.csv", "new": folder / "new.csv"}
    new = pd.concat([table, table[:256].rename(index="{}b".format)]).T
    for path, frame in zip(paths.values(), (table.T, table, new), strict=True):
        with path.open("w") as stream:
            stream.write(",".join(["id", *frame.columns]) + "\n")
            stream.writelines(
                f"{name},{','.join(map(str, row))}\n"
                for name, row in zip(frame.index, frame.to_numpy(float).round(3).tolist(), strict=True)
            )
    bare = timed(pd.read_csv, paths["probes in rows"])[0]
    rows = [{"work": name, "s": timed(read_matrix, File(paths[name]))[0], "peer s": bare} for name in list(paths)[:2]]
    run = bench.command("train", "resplits=2", *simulated()).out
    peer = bench.python("-c", f"import torch, pandas; pandas.read_csv(r'{paths['new']}')").seconds
    rows.append(
        {
            "work": "predict 1,000",
            "s": bench.command("predict", f"run={run}", "data=table", f"data.path={paths['new']}").seconds,
            "peer s": peer,
        }
    )
    show(pd.DataFrame(rows).assign(ratio=lambda found: found["s"] / found["peer s"]))


def grid(bench: Bench) -> None:
    """The recipes' whole commands, and the cells of Beltran's against a plain scikit-learn loop over them."""
    seconds = {
        name: bench.command("train", f"experiment={name}", *simulated()).seconds for name in ("beltran", "kim", "liu")
    }
    arms = arms_of("experiment=beltran", *simulated())
    models = {
        "cart": DecisionTreeClassifier(),
        "gradient_boosting": GradientBoostingClassifier(),
        "random_forest": RandomForestClassifier(200, max_features=5),
        "svm": SVC(),
    }

    cells = [replace(arm, inspected=False) for arm in arms if arm.cell]

    def ours() -> list[Any]:
        engine = Engine(bench.scratch(), Settings(), Devices(), Progress())
        return [result.scores for result in engine.run([cells[0].variant("first", "variant"), *cells[1:]])]

    def loop() -> None:
        for arm in cells:
            x, y = arm.cohort.features.values, arm.cohort.y
            reduced = [
                np.isin(arm.cohort.features.names, names) for names, _ in arm.cohort.features.reductions.values()
            ]
            steps = [ColumnTransformer([("pca", PCA(5), reduced[0])], remainder="passthrough")] if reduced else []
            for split in arm.splits:
                train, test = (rows[y[rows] >= 0] for rows in (split.train, split.test))
                model = make_pipeline(
                    SimpleImputer(keep_empty_features=True), StandardScaler(), *steps, models[arm.pipeline.model]
                ).fit(x[train], y[train])
                roc_auc_score(
                    y[test],
                    model.decision_function(x[test])
                    if hasattr(model, "decision_function")
                    else model.predict_proba(x[test])[:, 1],
                )

    plain, grid_alone = timed(loop)[0], timed(ours)[0]
    show([{**seconds, "our cells": grid_alone, "scikit-learn loop": plain, "times faster": plain / grid_alone}])


def scaling(bench: Bench) -> None:
    """The default command at ten times the samples, and at ten times the probes."""
    rows = []
    for samples, probes in ((744, 49_386), (7440, 49_386), (744, 493_860)):
        run = bench.command("train", *simulated(samples=samples, probes=probes), weigh=True)
        rows.append(
            {
                "samples": samples,
                "probes": probes,
                "s": run.seconds,
                "GB": run.gigabytes,
                "matrix GB": 4e-9 * samples * probes,
                **staging.open_run(run.out).record["seconds"],
            }
        )
    show(pd.DataFrame(rows).assign(ratio=lambda found: found["s"] / found["s"][0]))


def permutations(bench: Bench) -> None:
    """What each permutation of 20 resplits adds to the default command."""
    runs = [bench.command("train", f"permutations={count}", *simulated()).seconds for count in (0, 6)]
    show([{"s a permutation": (runs[1] - runs[0]) / 6}])


def models(bench: Bench) -> None:
    """Whole commands with the costlier models."""
    forest = ("modality=clinical", "model=random_forest", "model.params.n_estimators=500")
    runs = {
        "500 trees": bench.weighed("train", *forest, *simulated()),
        "blend": bench.command("train", "model=blend", *simulated(), weigh=True),
    }
    show([{"words": words, "s": run.seconds, "GB": run.gigabytes} for words, run in runs.items()])


def gpu(bench: Bench) -> None:
    """Whole commands under each choice of accelerator."""
    if not torch.cuda.is_available():
        print("No CUDA device, so nothing was measured.")
        return
    rows = []
    for words, name in product(("resplits=20", "experiment=paper", "permutations=199"), ("auto", "gpu", "cpu")):
        done = bench.command("train", words, f"accelerator={name}", *simulated())
        run = staging.open_run(done.out)
        found = {"s": done.seconds, "macro AUC": run.metrics["auc"]["macro"]["mean"], **run.record["devices"]}
        rows.append({"words": words, "accelerator": name, **found})
    show(rows)
