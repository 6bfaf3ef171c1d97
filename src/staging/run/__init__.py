"""The one loop: arms by shared splits through three stored stages, into a run folder."""
