method: anova_lasso
