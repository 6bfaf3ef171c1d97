_target_: staging.models.linear.LinearModel
