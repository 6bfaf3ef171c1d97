_target_: staging.data.tasks.stage.Stage
