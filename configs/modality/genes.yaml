name: genes
datamodule: staging.data_modules.genes.GeneDataModule
