# @package _global_
# Kim et al. 2021: six nested models of tau positivity, by 10-fold cross-validation.
defaults:
  - override /task: tau
  - override /modality: clinical
  - override /selection: none
  - override /model: gradient_boosting
resplits: 3
split:
  scheme: kfold
modality:
  groups: [demographics, mci_stage, neuropsychology, apoe4, thickness]
compare:
  models: [gradient_boosting, random_forest]
  sets:
    model 1: [demographics, mci_stage]
    model 2: [demographics, mci_stage, neuropsychology]
    model 3: [demographics, mci_stage, neuropsychology, apoe4]
    model 4: [demographics, mci_stage, neuropsychology, apoe4, fdg]
    model 5: [demographics, mci_stage, neuropsychology, apoe4, hippocampus]
    model 6: [demographics, mci_stage, neuropsychology, apoe4, thickness]
