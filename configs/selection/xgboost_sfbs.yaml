_target_: staging.selection.xgboost_sfbs.XgboostSfbs
