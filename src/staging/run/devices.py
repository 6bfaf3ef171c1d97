"""Choosing what a GPU does. Unless told to, it is given only work that it should finish several times sooner."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import psutil

from staging.core.errors import InputError
from staging.run.workers import Job, Workers, can_fork

if TYPE_CHECKING:
    from staging.run.arms import Arm

# Multiplications in a step, for each core that could have trained instead. A core needs milliseconds for these, and a
# card one millisecond for any step.
_STEP_A_CORE = 50_000_000
# More workers than this would wait for the one card.
_MOST_WORKERS = 16
_BYTES_A_WORKER = 3e9
_SPLITS_A_PERMUTING_JOB, _CELLS_AT_ONCE = 20, 10_000_000
# With more rows, overhead no longer shows, and the waiting splits would hold much memory.
_PERMUTED_ON_A_CORE, _MOST_ROWS_TO_BATCH = 5, 1500


@dataclass(frozen=True)
class Devices:
    """The torch name of the `card`, if there is one, and whether the user `insists` on it."""

    card: str | None = None
    insists: bool = False

    @classmethod
    def choose(cls, accelerator: str) -> Devices:
        """Honour `accelerator`."""
        import torch

        present = accelerator != "cpu" and torch.cuda.device_count() > 0  # `is_available` would spoil CUDA in forks
        if accelerator == "gpu" and not present:
            raise InputError(
                f"accelerator=gpu, but torch {torch.__version__} finds no CUDA GPU. Use accelerator=cpu, or "
                "install a CUDA build of torch."
            )
        return cls("cuda" if present else None, accelerator == "gpu")

    def trains(self, arm: Arm, cores: int) -> bool:
        """Whether an arm's networks are trained and explained on the card."""
        if not self.card or arm.self_contained:
            return False
        step = arm.pipeline.learner.step_size(_inputs(arm), len(arm.cohort.classes))
        side_by_side = min(splits_on_a_card(arm), len(arm.splits))
        pays = step * side_by_side >= _STEP_A_CORE * min(cores, len(arm.splits))
        return step > 0 and (self.insists or pays) and self._usable

    @property
    def permutes(self) -> bool:
        """Whether the permutations, with their screening, inner folds and SFBS, run on the card.

        Only if told to: SFBS waits for the card at every move, which may cost more than the products save.
        """
        return self.insists and self._usable

    def workers(self, arms: list[Arm], most: int) -> Workers:
        """As many as fit on the card, each with a copy of the matrix."""
        free, forks = self._probed
        fitting = free // (_BYTES_A_WORKER + arms[0].cohort.features.values.nbytes)
        return Workers(arms, max(1, int(min(most, _MOST_WORKERS, fitting))), gpu="forked" if forks else "fresh")

    @property
    def _usable(self) -> bool:
        return self._probed[0] > 0

    @cached_property
    def _probed(self) -> tuple[int, bool]:
        """The card's free bytes, and whether forked workers can use it: not if this process has ever asked for CUDA."""
        if can_fork():
            with suppress(RuntimeError), Workers([self.card], 1, gpu="forked") as probe:
                return dict(probe.run([Job(_free_bytes, 0, ())]))[0], True
        try:
            return _free_bytes(self.card), False
        except RuntimeError as error:
            if self.insists:
                raise InputError(
                    f"accelerator=gpu, but the card cannot be used ({error}). Use accelerator=cpu."
                ) from None
            return 0, False


def _free_bytes(card: str | None) -> int:
    import torch

    return torch.cuda.mem_get_info()[0] if card == "cuda" else psutil.virtual_memory().available


def splits_on_a_card(arm: Arm) -> int:
    """How many of an arm's splits go to the card at once. Wide inputs would not all fit."""
    together = _SPLITS_A_PERMUTING_JOB if arm.self_contained else arm.pipeline.learner.splits_together("cuda")
    return max(1, min(together, _CELLS_AT_ONCE // (len(arm.cohort.y) * _inputs(arm))))


def splits_on_a_core(arm: Arm) -> int:
    """How many of an arm's splits make one job on the CPU. Permutations are many, so their jobs can be longer."""
    batches = (
        arm.role == "permutation"
        and arm.pipeline.selector.batches_products
        and len(arm.cohort.y) <= _MOST_ROWS_TO_BATCH
    )
    return max(arm.pipeline.learner.splits_together("cpu"), _PERMUTED_ON_A_CORE * batches)


def _inputs(arm: Arm) -> int:
    features = max(len(arm.cohort.features.names), 1)
    return min(features, arm.pipeline.selector.most_chosen or features)
