# @package _global_
panel_curves: true
selection:
  _target_: staging.selection.fixed.Fixed
