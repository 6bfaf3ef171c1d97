"""Matrix products that are written once, and run by NumPy on the CPU or by torch on a card.

Code for one split calls `batched` with its few problems. Under `together`, many splits run side by side, and their
problems are solved as one batch, since one alone would leave a card idle and cost a CPU mostly overhead.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from staging.core.arrays import Array, column_chunks, take

# A NumPy array or a torch tensor.
type Block = Any
type Kernel = Callable[..., Iterable[Any]]
type _Problem = tuple[Array, ...]

# A batch stays within the CPU's cache, or within a small part of a card's memory.
_CELLS_A_BATCH = {False: 400_000, True: 40_000_000}
_CARD: ContextVar[str | None] = ContextVar("card", default=None)
_WAIT: ContextVar[Callable[..., Any] | None] = ContextVar("wait", default=None)
_RESIDENT: list[tuple[Array, Block]] = []


@contextmanager
def using(card: str | None) -> Iterator[None]:
    """Put products on the torch device of this name; with None, leave them to NumPy."""
    token = _CARD.set(card)
    try:
        yield
    finally:
        _CARD.reset(token)
        _RESIDENT.clear()


def namespace(block: Block) -> Any:
    """NumPy or torch. What the kernels use of them is spelt the same in both."""
    return np if isinstance(block, np.ndarray) else sys.modules["torch"]


def to_device(array: Array) -> Block:
    """An array where the products run."""
    if (card := _CARD.get()) is None:
        return array
    import torch

    return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(card)


def to_host(block: Block) -> Array:
    """A NumPy array."""
    return block if isinstance(block, np.ndarray) else block.cpu().numpy()


def chunks(rows: int, columns: int, least: int = 256) -> Iterator[slice]:
    """`column_chunks` of a size that suits the device."""
    return column_chunks(rows, columns, max(least, _CELLS_A_BATCH[True] // max(rows, 1)) if _CARD.get() else least)


def gather(values: Array, rows: Array, columns: slice) -> Block:
    """Copy a block of shape (columns, rows) out of a column-major matrix, which is sent to a card only once."""
    if _CARD.get() is None:
        return take(values, rows, columns).T
    if not _RESIDENT or _RESIDENT[0][0] is not values:
        _RESIDENT[:] = [(values, to_device(values.T))]
    return _RESIDENT[0][1][columns].index_select(1, to_device(rows))


def subtract_product(block: Block, left: Block, right: Block) -> Block:
    """`block - left @ right`, which overwrites the block and makes no second one."""
    if namespace(block) is not np:
        return block.addmm_(left, right, alpha=-1)
    return _routine("gemm", block.dtype)(-1, right.T, left.T, 1, block.T, overwrite_c=True).T


def solve_positive(matrices: Block, right: Block, ridges: Block | None = None) -> Block:
    """Solve a batch of positive definite systems, each with its entry of `ridges` added to the diagonal."""
    factors = _cholesky(matrices, ridges)
    if (xp := namespace(matrices)) is not np:
        return xp.cholesky_solve(right, factors)
    solve = _routine("potrs", factors.dtype)
    return np.array([solve(factor, own, lower=1)[0] for factor, own in zip(factors, right, strict=True)])


def inverted(matrices: Block, ridges: Block | None = None) -> Block:
    """The inverses of what `solve_positive` takes."""
    factors = _cholesky(matrices, ridges)
    if (xp := namespace(matrices)) is not np:
        return xp.cholesky_inverse(factors)
    lower = np.tril([_routine("potri", factors.dtype)(factor, lower=1, overwrite_c=1)[0] for factor in factors])
    return lower + np.tril(lower, -1).mT


def whitened(covariances: Block, rows: Block, ridges: Block) -> Block:
    """For each of a batch: `rows` times the transposed inverse of the Cholesky factor. It may overwrite them."""
    factors = _cholesky(covariances, ridges)
    if (xp := namespace(rows)) is not np:
        return xp.linalg.solve_triangular(factors.mT, rows, upper=True, left=False)
    rows = np.ascontiguousarray(rows)
    for factor, own in zip(factors, rows, strict=True):
        _routine("trsm", rows.dtype)(1, factor, own.T, lower=1, overwrite_b=1)
    return rows


def batched(kernel: Kernel, problems: Sequence[_Problem]) -> list[Any]:
    """Solve some problems. The kernel gets those of one shape stacked on the device, and returns a result for each."""
    return wait(kernel, problems) if (wait := _WAIT.get()) else _solved(kernel, problems)


def together[T](calls: Sequence[Callable[[], T]]) -> list[T]:
    """Make some calls. Each runs until it needs a kernel, and those that need the same one share it."""
    if len(calls) == 1:
        return [calls[0]()]
    from greenlet import getcurrent, greenlet

    def start(call: Callable[[], T]) -> T:
        _CARD.set(card)
        _WAIT.set(resume)
        return call()

    card, resume = _CARD.get(), getcurrent().switch
    # A running call's latest word is its kernel and problems; a finished one's is its result.
    latest = {(task := greenlet(start)): task.switch(call) for call in calls}
    while waiting := [task for task in latest if not task.dead]:
        kernel = latest[waiting[0]][0]
        sharing = {task: latest[task][1] for task in waiting if latest[task][0] is kernel}
        results = iter(_solved(kernel, [problem for problems in sharing.values() for problem in problems]))
        latest |= {task: task.switch(list(islice(results, len(problems)))) for task, problems in sharing.items()}
    return list(latest.values())


def _solved(kernel: Kernel, problems: Sequence[_Problem]) -> list[Any]:
    alike: dict[tuple[Any, ...], list[int]] = {}
    for at, problem in enumerate(problems):
        alike.setdefault(tuple((part.shape, part.dtype) for part in problem), []).append(at)
    results: dict[int, Any] = {}
    for group in alike.values():
        size = max(_CELLS_A_BATCH[_CARD.get() is not None] // sum(part.size for part in problems[group[0]]), 1)
        for batch in (group[start : start + size] for start in range(0, len(group), size)):
            parts = zip(*(problems[at] for at in batch), strict=True)
            stacked = (to_device(np.stack(part) if len(part) > 1 else part[0][None]) for part in parts)
            results.update(zip(batch, kernel(*stacked), strict=True))
    return [results[at] for at in range(len(problems))]


def _cholesky(matrices: Block, ridges: Block | None) -> Block:
    """Lower factors. NumPy's keep the other triangle as it was, since LAPACK's wrappers would take as long again."""
    xp, count = namespace(matrices), matrices.shape[1]
    factors = matrices.copy() if xp is np else matrices.clone(memory_format=xp.contiguous_format)
    if ridges is not None:
        factors.reshape(len(factors), -1)[:, :: count + 1] += ridges[:, None]
    if xp is not np:
        return xp.linalg.cholesky(factors)
    if any(_routine("potrf", factors.dtype)(one, lower=1, clean=0, overwrite_a=1)[1] for one in factors.mT):
        raise np.linalg.LinAlgError("A covariance is not positive definite.")
    return factors.mT


@cache
def _routine(name: str, dtype: np.dtype[Any]) -> Callable[..., Any]:
    from scipy.linalg import get_blas_funcs, get_lapack_funcs

    routine: Callable[..., Any] = (get_lapack_funcs if name.startswith("po") else get_blas_funcs)(name, dtype=dtype)
    return routine
