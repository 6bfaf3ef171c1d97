# Each choice names a class, which declares its options and their defaults. These files hold only what differs.
defaults:
  - _self_
  - markers
  - data: simulated
  - task: stage
  - modality: genes
  - selection: xgboost_sfbs
  - sampler: null
  - model: mlp
  - experiment: null
