_target_: staging.data.sources.geo.Geo
