# @package _global_
# Does plasma p-tau217 tell amyloid PET positivity better than age, sex and APOE4, and do other markers add to it?
defaults:
  - override /task: amyloid
  - override /modality: clinical
  - override /selection: none
  - override /model: logistic
compare:
  sets:
    age, sex and APOE4: [age_sex, apoe4]
    p-tau217: [lumipulse_ptau217]
    p-tau217 + age, sex and APOE4: [age_sex, apoe4, lumipulse_ptau217]
    p-tau217 + Abeta42/40: [lumipulse_ptau217, lumipulse_abeta]
    p-tau217 + Abeta42/40, NfL and GFAP: [lumipulse_ptau217, lumipulse_abeta, simoa_nfl, simoa_gfap]
    all: [age_sex, apoe4, lumipulse_ptau217, lumipulse_abeta, simoa_nfl, simoa_gfap]
