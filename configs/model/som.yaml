_target_: staging.models.som.Som
