"""Lightning's Trainer, set up for many small independent fits."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning
from lightning.pytorch.plugins.environments import LightningEnvironment

from staging.core.quiet import quiet_libraries


@contextmanager
def trainer(device: str, **options: Any) -> Iterator[lightning.Trainer]:
    """A quiet Trainer that writes no checkpoints, unless `options` say otherwise."""
    defaults: dict[str, Any] = {
        "accelerator": device,
        "devices": 1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "plugins": LightningEnvironment(),  # resplits are independent, so Slurm must not be detected
    }
    handler = signal.getsignal(signal.SIGINT)
    try:
        with quiet_libraries():
            yield lightning.Trainer(**defaults | options)
    except SystemExit:
        # Lightning answers Ctrl-C and SIGTERM by exiting, even with status 0, and then ignores further Ctrl-Cs.
        signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from None
