# @package _global_
# The open blood series with CN, MCI and AD labels. The first two are batches of one study, AddNeuroMed.
data:
  cohorts: [GSE63060, GSE63061, GSE140829]
  classes: [CN, MCI, AD]
  tissue: blood
