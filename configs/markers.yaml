# Marker names ignore case and punctuation, and * is a wildcard.
modality:
  # Used for ADNI files when no markers or groups are named. Any other table gives all its columns.
  default_markers: [
    AGE, PTGENDER, PTEDUCAT, PTETHCAT, PTRACCAT, PTMARRY, APOE4,
    MMSE, CDRSB, LDELTOTAL, mPACCdigit, ADAS11, ADAS13,
    RAVLT_immediate, RAVLT_learning, RAVLT_forgetting, FAQ,
    Hippocampus, Ventricles, Entorhinal, Fusiform, ICV, FDG, ABETA, PTAU,
  ]
  # ADNI's entry criteria, and the composites built from them.
  defining: [MMSE*, MMSCORE, CDR*, CDGLOBAL, LDELTOTAL*, LIMMTOTAL*, logical_memory*, mPACC*, ADNI_MEM]

# The multiplex's plasma sets and the choice of MRI regions are ours: the vendor's kit lists are not published.
groups:
  demographics: {optional: true, markers: [AGE, PTGENDER, PTEDUCAT]}
  age_sex: {markers: [AGE, PTGENDER]}
  vitals: {optional: true, markers: [BMI, VSBPSYS]}
  apoe4: {markers: [APOE4]}
  mci_stage: {markers: [late_mci]}
  cognition: {markers: [ADNI_MEM, ADNI_EF]}
  neuropsychology:
    optional: true
    markers: [MMSE, MOCA, ADAS11, ADAS13, ADASQ4, RAVLT_immediate, RAVLT_learning, LDELTOTAL, TRABSCOR]
  csf: {optional: true, markers: [ABETA, TAU, PTAU]}
  fdg: {markers: [FDG]}
  # Amyloid PET in Centiloids, which pool the tracers, and as each tracer's own SUVR.
  amyloid_pet: {markers: [CENTILOIDS]}
  amyloid_tracers: {optional: true, markers: [AV45, FBB, NAV]}
  # Plasma assays differ in scale, so each has a group of its own.
  lumipulse_ptau217: {markers: [pT217_F]}
  lumipulse_abeta: {markers: [AB42_AB40_F]}
  lumipulse_nfl: {markers: [NfL_F]}
  lumipulse_gfap: {markers: [GFAP_F]}
  simoa_nfl: {markers: [NfL_Q]}
  simoa_gfap: {markers: [GFAP_Q]}
  c2n_ptau217: {markers: [pT217_npT217_C2N]}
  c2n_abeta: {markers: [AB42_AB40_C2N]}
  hippocampus: {markers: [hippocampus_icv]}
  thickness: {markers: [thickness/*]}
  plasma: {markers: [plasma/*]}
  plasma_literature:
    optional: true
    markers: [
      plasma/Apolipoprotein*, plasma/Leptin*, plasma/Insulin*, plasma/C-Reactive*, plasma/Vitronectin*,
      plasma/Testosterone*,
    ]
  plasma_inflammation:
    optional: true
    markers: [
      plasma/C-Reactive*, plasma/Fibrinogen*, plasma/Eotaxin*, plasma/Complement*,
      plasma/Intercellular Adhesion*, plasma/Vascular Cell Adhesion*,
    ]
  plasma_metabolic:
    optional: true
    markers: [plasma/Leptin*, plasma/Insulin*, plasma/Adiponectin*, plasma/Cortisol*, plasma/Pancreatic Polypeptide*]
  plasma_cardiovascular:
    optional: true
    markers: [
      plasma/Apolipoprotein*, plasma/Brain Natriuretic*, plasma/Fibrinogen*, plasma/Fetuin*,
      plasma/Thrombopoietin*, plasma/Vascular Endothelial*,
    ]
  plasma_neuro:
    optional: true
    markers: [plasma/Brain-Derived*, plasma/Clusterin*, plasma/Cystatin*, plasma/Apolipoprotein E*, plasma/Cortisol*]
  mri: {markers: [mri/*]}
  mri_normalised:
    optional: true
    markers: [
      mri_icv/ST12SV, mri_icv/ST71SV, mri_icv/ST24CV, mri_icv/ST83CV, mri_icv/ST26CV, mri_icv/ST85CV,
      mri_icv/ST29SV, mri_icv/ST88SV, mri_icv/ST30SV, mri_icv/ST89SV, mri_icv/ST32CV, mri_icv/ST91CV,
      mri_icv/ST37SV, mri_icv/ST96SV, mri_icv/ST40CV, mri_icv/ST99CV, mri_icv/ST52CV, mri_icv/ST111CV,
    ]
  mri_pca: {components: 5, markers: [mri/*TA, mri/*SV]}
  atrophy:
    optional: true
    markers: [
      mri_change/ST12SV, mri_change/ST71SV, mri_change/ST24CV, mri_change/ST83CV, mri_change/ST29SV,
      mri_change/ST88SV, mri_change/ST37SV, mri_change/ST96SV, mri_change/ST40CV, mri_change/ST99CV,
      mri_change/ST50CV, mri_change/ST109CV, mri_change/ST52CV, mri_change/ST111CV,
    ]
