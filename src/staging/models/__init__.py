"""One file for each model, beside the interface, calibration and the fitted predictors."""
