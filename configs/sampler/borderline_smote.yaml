_target_: staging.data.samplers.BorderlineSmote
