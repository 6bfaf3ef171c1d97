_target_: staging.data.sources.table.Table
