"""Who is included, and with which label."""

from staging.tasks.assemble import labelled_cohort, unlabelled_cohort

__all__ = ["labelled_cohort", "unlabelled_cohort"]
