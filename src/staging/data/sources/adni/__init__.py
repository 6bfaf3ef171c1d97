"""The files of an ADNI download, as they come."""

from staging.data.sources.adni.reader import Adni

__all__ = ["Adni"]
