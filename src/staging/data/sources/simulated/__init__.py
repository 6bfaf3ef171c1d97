"""A simulated download in ADNI's file formats. No person, gene or value in it is real."""

from staging.data.sources.simulated.download import Simulated, Simulation, simulated_download

__all__ = ["Simulated", "Simulation", "simulated_download"]
