"""Choosing between the CPU and a GPU."""

from dataclasses import dataclass

import torch

from staging.core.errors import InputError


@dataclass(frozen=True)
class Devices:
    """Where networks (`cpu` or `gpu`) and XGBoost (`cpu` or `cuda`) run. Only the main process ever uses a GPU."""

    networks: str = "cpu"
    trees: str = "cpu"

    @classmethod
    def choose(cls, accelerator: str, scheduler: str | None = None) -> "Devices":
        """Honour `accelerator`."""
        present = accelerator != "cpu" and torch.cuda.is_available()
        if accelerator == "gpu" and not present:
            raise InputError(
                f"accelerator=gpu, but torch {torch.__version__} finds no CUDA GPU. Use accelerator=cpu, or "
                "install a CUDA build of torch."
            )
        if accelerator != "gpu" or scheduler:
            return cls("gpu" if present else "cpu")
        import xgboost

        return cls("gpu", "cuda" if xgboost.build_info().get("USE_CUDA") else "cpu")
