_target_: staging.data.sources.simulated.Simulated
