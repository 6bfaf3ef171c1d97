_target_: staging.data.tasks.conversion.Conversion
