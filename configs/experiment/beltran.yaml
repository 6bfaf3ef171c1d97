# @package _global_
# Beltran et al. 2020: which cheap markers predict conversion, over 20 test sets of 45 people.
defaults:
  - override /task: conversion
  - override /modality: clinical
  - override /selection: none
  - override /model: random_forest
task:
  horizon_years: 2.25
split:
  test_size: 45
modality:
  groups: [demographics, vitals, cognition, plasma_literature, mri_pca]
compare:
  models: [cart, gradient_boosting, random_forest, svm]
  params:
    cart: {min_samples_leaf: 1}
    gradient_boosting: {learning_rate: 0.1, max_depth: 3, subsample: 1.0, max_features: null, min_samples_leaf: 1}
    random_forest: {n_estimators: 200, max_features: 5, min_samples_leaf: 1}
  sets:
    cognition: [cognition]
    mri_normalised: [mri_normalised]
    mri_pca: [mri_pca]
    mri_pca + cognition: [mri_pca, cognition]
    mri_pca + atrophy: [mri_pca, atrophy]
    cognition + apoe4: [cognition, apoe4]
    cognition + plasma_inflammation: [cognition, plasma_inflammation]
    cognition + plasma_metabolic: [cognition, plasma_metabolic]
