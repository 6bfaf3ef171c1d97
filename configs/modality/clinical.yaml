# @package _global_
modality:
  name: clinical
  datamodule: staging.data_modules.clinical.ClinicalDataModule
  genes: false
  clinical: true
split:
  test_size: 0.25
