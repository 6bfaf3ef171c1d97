"""SHAP values of any fitted model, with additivity checked."""

import numpy as np

from staging.arrays import Array, column_chunks, generator
from staging.models.predictors import BoostedTrees, Classifier, Forest, Linear, Network, Predictor
from staging.quiet import quiet_libraries

_LEAST_ORDERINGS = 20
_TREES_A_SHARE, _ROWS_A_SHARE = 20, 5


def shap_values(classifier: Classifier, x: Array, background: Array, seed: int = 0) -> Array:
    """Each input's part in moving each class's output from its mean over the background.

    The shape is (rows, inputs, classes). Log-odds are the calibrated ones, centred over the classes.
    """
    predictor = classifier.predictor
    if isinstance(predictor, Network):
        values = deep_shap(predictor, x, background)
    elif isinstance(predictor, Linear):
        values = (x - background.mean(axis=0))[:, :, None] * predictor.weights
    elif isinstance(predictor, Forest):
        values = forest_shap(predictor, x, background)
    else:
        values = permutation_shap(predictor, x, background, seed)
    expected = predictor.output(x) - predictor.output(background).mean(axis=0)
    error = np.abs(values.sum(axis=1) - expected).max(initial=0)
    if not error <= 1e-3 * max(1, np.abs(expected).max(initial=0)):
        raise RuntimeError(f"SHAP values miss the model's output by {error:.2g}.")
    if predictor.units == "log-odds":
        values = classifier.temperature * (values - values.mean(axis=2, keepdims=True))
    return values.astype(np.float32)


def deep_shap(network: Network, x: Array, background: Array) -> Array:
    """DeepLIFT's rescale rule, as in `shap.DeepExplainer`, for all members, rows and classes in a few products."""
    x, background = x.astype(np.float32), background.astype(np.float32)
    members, inputs, width = network.weights[0].shape
    classes = network.skip.shape[2]
    references = network.layers(background)[:-1]
    values = (x - background.mean(axis=0))[:, :, None] * network.skip.mean(axis=0)
    first = network.weights[0].transpose(0, 2, 1).reshape(members * width, inputs) / members
    for rows in column_chunks(len(background) * max(members * width, inputs), len(x), least=1):
        slopes = [
            _secants(own, reference) for own, reference in zip(network.layers(x[rows])[:-1], references, strict=True)
        ]
        difference = x[rows, None] - background
        for label in range(classes):
            multiplier = slopes[-1] * network.weights[-1][:, None, :, label]
            for slope, weight in zip(slopes[-2::-1], network.weights[-2:0:-1], strict=True):
                multiplier = slope * (multiplier @ weight.transpose(0, 2, 1))
            gradient = multiplier.transpose(1, 0, 2).reshape(-1, members * width) @ first
            parts = np.einsum("rbi,rbi->ri", gradient.reshape(difference.shape), difference)
            values[rows, :, label] += parts / len(background)
    return values


def forest_shap(forest: Forest, x: Array, background: Array) -> Array:
    """`tree_shap`, with the background dealt among the trees of a random forest.

    Bagged trees are interchangeable, so a background row need not meet them all. That saves most of the work, and
    adds less error than choosing other background rows would. Other tree models are exact.
    """
    shares = min(len(forest.roots) // _TREES_A_SHARE, len(background) // _ROWS_A_SHARE)
    if shares < 2 or isinstance(forest, BoostedTrees):
        return tree_shap(forest, x, background)
    dealt = list(zip(forest.parts(shares), np.array_split(background, shares), strict=True))
    values = np.sum([tree_shap(part, x, rows) for part, rows in dealt], axis=0)
    # The parts start from a slightly different mean than the whole does. The inputs share that difference.
    start = forest.bias + sum(part.output(rows).mean(axis=0) for part, rows in dealt)
    used = np.unique(forest.feature[forest.children[:, 0] != forest.children[:, 1]])
    values[:, used] += (start - forest.output(background).mean(axis=0)) / max(len(used), 1)
    return values


def tree_shap(forest: Forest, x: Array, background: Array) -> Array:
    """Exact interventional values from `shap.TreeExplainer`."""
    with quiet_libraries():
        import shap

    trees = []
    for nodes in forest.spans():
        own = np.arange(nodes.stop - nodes.start)
        left, right = np.where((children := forest.children[nodes].T - nodes.start) == own, -1, children)
        # shap compares in float32, so round thresholds down to keep every row on its side.
        threshold = forest.threshold[nodes].astype(np.float32)
        threshold = np.where(threshold > forest.threshold[nodes], np.nextafter(threshold, -np.inf), threshold)
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": left,
                "features": np.where(left < 0, -2, forest.feature[nodes]),
                "thresholds": threshold.astype(float),
                "values": forest.value[nodes],
                "node_sample_weight": np.ones(len(own)),
            }
        )
    masker = shap.maskers.Independent(background.astype(float), max_samples=len(background))
    explainer = shap.TreeExplainer({"trees": trees}, masker, feature_perturbation="interventional")
    # In short calls, because shap prints a progress bar during a long one and cannot be interrupted.
    chunks = column_chunks(len(trees) * len(background), len(x), least=1)
    return np.concatenate([explainer.shap_values(x[rows].astype(float)) for rows in chunks])


def permutation_shap(predictor: Predictor, x: Array, background: Array, seed: int) -> Array:
    """Shapley values by sampling: walk from each background row to the sample, one input at a time."""
    count, rng = x.shape[1], generator(seed, "shap")
    starts = np.repeat(background, -(-_LEAST_ORDERINGS // len(background)), axis=0)
    values = np.zeros((*x.shape, predictor.output(x[:1]).shape[1]))
    turn = np.arange(count)
    for number, start in enumerate(starts):
        # Every other walk reverses the last, which cancels most of the sampling error.
        turn = count - 1 - turn if number % 2 else rng.permutation(count)
        switched = np.arange(count + 1)[:, None] > turn
        for rows in column_chunks(count * count * 4, len(x), least=1):
            walk = np.where(switched, x[rows, None], start)
            outputs = predictor.output(walk.reshape(-1, count)).reshape(len(walk), count + 1, -1)
            values[rows] += np.diff(outputs, axis=1)[:, turn]
    return values / len(starts)


def _secants(own: Array, reference: Array) -> Array:
    """ReLU's slope between each row and each background row; shape (members, rows x background, units)."""
    own, reference = own[:, :, None], reference[:, None]
    rise = np.maximum(own, 0) + np.maximum(reference, 0)
    return (rise / (np.abs(own) + np.abs(reference) + np.float32(1e-30))).reshape(len(own), -1, own.shape[-1])
