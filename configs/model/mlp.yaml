_target_: staging.models.mlp.Mlp
