method: xgboost_sfbs
