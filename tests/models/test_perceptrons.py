import numpy as np
import pytest
import torch

from staging.nn.perceptrons import Perceptrons


@pytest.mark.parametrize(("hidden", "skip", "dropout"), [((6,), True, 0), ((5, 4), False, 0.3), ((3, 4), True, 0.3)])
def test_steps_are_those_of_autograd_and_torchs_adam(hidden, skip, dropout):
    torch.manual_seed(0)
    start = [torch.randn(2, a, b) for a, b in zip((7, *hidden), (*hidden, 3), strict=True)]
    guide = torch.randn(2, 7, 3)
    ours = Perceptrons(start, guide if skip else None, 0.01, 0.1, 0.3)
    weights, biases = [one.clone() for one in start], [torch.zeros(2, 1, one.shape[2]) for one in start]
    path, groups = torch.zeros(2, 7, 3), []
    for params, decay in ((weights, 0.1), (biases, 0), ([path], 0.3)):
        params = [one.requires_grad_() for one in params]
        groups.append({"params": params, "weight_decay": decay, "lr": 0.01 / (1 + 10 * decay)})
    adam = torch.optim.Adam(groups)
    for _ in range(12):
        x, y = torch.randn(2, 9, 7), torch.randint(3, (2, 9))
        masks = [(torch.rand(2, 9, units) >= dropout) / (1 - dropout) for units in hidden]
        ours.step(x.mT, torch.eye(3)[y].mT, [mask.mT for mask in masks] if dropout else ())
        values = x @ weights[0] + biases[0]
        for weight, bias, mask in zip(weights[1:], biases[1:], masks, strict=True):
            values = (values.relu() * mask) @ weight + bias
        logits = values + x @ (path + guide) if skip else values
        adam.zero_grad()
        (torch.nn.functional.cross_entropy(logits.mT, y, reduction="sum") / 9).backward()
        adam.step()
    ours.keep(torch.tensor([False, True]))
    np.testing.assert_array_equal(ours.kept(slice(0, 1))[0][0], start[0][:1])
    found = ours.kept(slice(1, 2))
    for own, expected in zip([*found[0], *found[1], found[2]], [*weights, *biases, skip * (path + guide)], strict=True):
        np.testing.assert_allclose(own, expected.detach()[1:], atol=1e-5)
