"""A simulated download in ADNI's file formats. No person, gene or value in it is real."""

from staging.sources.simulated.download import read_simulated, simulated_download

__all__ = ["read_simulated", "simulated_download"]
