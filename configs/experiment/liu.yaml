# @package _global_
# Liu et al. 2016: ANOVA, lasso and a Bayesian network on MRI and plasma, against LDA and a self-organising map.
defaults:
  - override /task: conversion
  - override /modality: clinical
  - override /selection: anova_lasso
  - override /model: bayesian_network
resplits: 3
split:
  scheme: kfold
modality:
  default_groups: [mri, plasma]
compare:
  models: [bayesian_network, lda, som]
  selections: [anova_lasso, none]
