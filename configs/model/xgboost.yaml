_target_: staging.models.xgboost.Xgboost
