_target_: staging.selection.anova_lasso.AnovaLasso
