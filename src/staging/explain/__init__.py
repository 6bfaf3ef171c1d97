"""SHAP, LIME, importance and partial dependence."""
