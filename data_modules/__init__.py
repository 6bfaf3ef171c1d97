"""One thin LightningDataModule for each modality."""
