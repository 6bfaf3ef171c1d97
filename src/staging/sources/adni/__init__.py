"""The files of an ADNI download, as they come."""

from staging.sources.adni.reader import read_adni

__all__ = ["read_adni"]
