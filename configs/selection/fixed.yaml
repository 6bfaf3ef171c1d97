# @package _global_
panel_curves: true
selection:
  method: fixed
