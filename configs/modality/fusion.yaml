name: fusion
datamodule: staging.data_modules.fusion.FusionDataModule
clinical: true
keep_defining: false
