# These files hold what differs from the defaults in staging.settings.
defaults:
  - _self_
  - markers
  - data: simulated
  - task: stage
  - modality: genes
  - selection: xgboost_sfbs
  - model: mlp
  - experiment: null
