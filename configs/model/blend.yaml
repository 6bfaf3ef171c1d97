# @package _global_
defaults:
  - override /selection: none
model:
  _target_: staging.models.blend.Blend
