_target_: staging.data.tasks.tau.Tau
