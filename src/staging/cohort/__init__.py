"""The Cohort value, and what its columns, labels and symbols mean."""

from staging.cohort.value import Cohort, Features, Origin, Records

__all__ = ["Cohort", "Features", "Origin", "Records"]
