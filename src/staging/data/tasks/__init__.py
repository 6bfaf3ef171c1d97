"""Who is included, and with which label."""

from staging.data.tasks.assemble import labelled_cohort, unlabelled_cohort
from staging.data.tasks.base import Target, Task

__all__ = ["Target", "Task", "labelled_cohort", "unlabelled_cohort"]
