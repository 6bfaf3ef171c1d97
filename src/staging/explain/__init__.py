"""SHAP, LIME, importance, partial dependence and gene lists."""
