"""Imputation, encoding, batch correction, scaling and oversampling, each learnt from training rows alone."""
