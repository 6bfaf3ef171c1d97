_target_: staging.selection.sfbs.Sfbs
