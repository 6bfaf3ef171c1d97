_target_: staging.models.lda.Lda
