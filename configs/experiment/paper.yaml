# @package _global_
# Sarma and Chatterjee, for either modality, with every step inside the resplit.
preprocess:
  scaling: minmax
  tame: false
selection:
  screen: null
  rankers: [xgboost]
  trees: {rounds: 40, depth: 3, column_share: 0.05}  # the paper gives none
  criterion: least_squares
  max_features: null
model:
  members: 1
  hidden: [20, 20]
  skip: false
  dropout: 0.2
  weight_decay: 2.0e-4  # the gradient of an L2 penalty of 1e-4
  learning_rate: 1.0e-3
  batch_size: 5
  max_epochs: 4000
  patience: 200
