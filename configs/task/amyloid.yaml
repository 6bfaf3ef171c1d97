_target_: staging.data.tasks.amyloid.Amyloid
