_target_: staging.models.cox.Cox
