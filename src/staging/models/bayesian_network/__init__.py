"""A conditional Gaussian Bayesian network, with the tables that describe it."""

from collections.abc import Sequence
from typing import Any, ClassVar

import pandas as pd

from staging.core.settings import Explain
from staging.data.training import Training
from staging.models.base import FinalModel, RowsLearner
from staging.models.bayesian_network.network import BayesianNetwork, fit_network, named_arcs, resampled_arcs
from staging.models.bayesian_network.risk_groups import risk_tables

# An arc is drawn with an arrow only if the final network fixes its direction and this share of refits agree.
_AGREEMENT = 0.7


class BayesianNetworkLearner(RowsLearner):
    """Markers that fail to connect to the outcome are dropped."""

    title: ClassVar[str] = "a conditional Gaussian Bayesian network learnt by max-min hill climbing"
    grid: ClassVar[dict[str, list[Any]]] = {"alpha": [0.01, 0.05, 0.2]}

    def fit_rows(self, training: Training, **params: Any) -> BayesianNetwork:
        return fit_network(training, **params)

    def refits(self, explain: Explain) -> int:
        return explain.network_bootstraps

    def refit(self, training: Training, record: dict[str, Any], number: int) -> set[tuple[int, int]]:
        return resampled_arcs(training, number, **self.params | record.get("search", {}))

    def tables(self, final: FinalModel) -> tuple[dict[str, pd.DataFrame], list[str]]:
        network: Any = final.classifier.predictor
        tables = {"network/arcs": _arcs(network, final.transform.input_features, final.refits)}
        if not network.used_inputs:
            return tables, [
                "No marker connects to the outcome in the final network, so it predicts the prevalence for everyone."
            ]
        risk = final.held_out.iloc[:, -1]
        inputs = pd.DataFrame(
            final.transform.apply(final.cohort, risk.index.to_numpy()), risk.index, final.transform.inputs
        )
        found = risk_tables(risk, inputs.iloc[:, network.used_inputs], final.cohort.samples.index)
        return tables | {f"network/{name}": table for name, table in found.items()}, []


def _arcs(network: BayesianNetwork, input_features: list[str], refits: Sequence[set[tuple[int, int]]]) -> pd.DataFrame:
    names = {-1: "label", **dict(enumerate(input_features))}
    arcs = named_arcs([node.parents for node in network.nodes], [node.columns for node in network.nodes])
    rows = []
    for a, b in sorted(arc for arc in arcs if arc[0] < arc[1] or arc[::-1] not in arcs):
        linked = sum((a, b) in refit or (b, a) in refit for refit in refits)
        agreeing = linked - sum((b, a) in refit for refit in refits)
        directed = (b, a) not in arcs and linked > 0 and agreeing >= _AGREEMENT * linked
        rows.append((names[a], names[b], linked / len(refits), directed))
    return pd.DataFrame(rows, columns=["from", "to", "strength", "directed"])
