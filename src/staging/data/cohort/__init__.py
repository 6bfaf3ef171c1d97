"""The Cohort value, and what its columns, labels and symbols mean."""

from staging.data.cohort.request import Request
from staging.data.cohort.value import Cohort, Features, Origin, Records

__all__ = ["Cohort", "Features", "Origin", "Records", "Request"]
