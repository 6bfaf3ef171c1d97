_target_: staging.selection.none.KeepAll
