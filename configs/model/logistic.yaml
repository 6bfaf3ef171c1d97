_target_: staging.models.logistic.Logistic
