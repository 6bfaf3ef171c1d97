"""Imputation, encoding, batch correction and scaling, each learnt from training rows alone."""
