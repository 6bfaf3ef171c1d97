"""Keeping the libraries' chatter off the terminal."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LIGHTNING_LOGGERS = ("lightning", "lightning.pytorch", "lightning.fabric", "lightning.pytorch.utilities.rank_zero")


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Hide Lightning's banners and advice, and other libraries' notices to their developers."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, _LIGHTNING_LOGGERS)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="(lightning|shap|lime|mlxtend|distributed)")
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in loggers.items():
                logger.setLevel(level)
