"""Torch and Lightning modules. Nothing that predicts from a stored model imports them."""
