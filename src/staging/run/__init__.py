"""The one loop: arms, their three stored stages, the workers, and the folder that a run holds."""
