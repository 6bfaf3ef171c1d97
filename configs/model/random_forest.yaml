_target_: staging.models.random_forest.RandomForest
