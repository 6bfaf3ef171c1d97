_target_: staging.data.tasks.onset.Onset
