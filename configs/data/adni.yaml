_target_: staging.data.sources.adni.Adni
