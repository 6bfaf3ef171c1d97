"""What ADNI's column names and FreeSurfer's region numbers stand for."""

import re

from staging.data.sources.adni.freesurfer import RIGHT

# A name and a unit for each code. These codes mean the same in anyone's table, though the unit may not.
_CODES = {
    "PTGENDER": ("Sex", ""),
    "PTEDUCAT": ("Education", "years"),
    "PTETHCAT": ("Ethnicity", ""),
    "PTRACCAT": ("Race", ""),
    "PTMARRY": ("Marital status", ""),
    "late_mci": ("Late MCI", ""),
    "CDRSB": ("CDR sum of boxes", "points"),
    "CDGLOBAL": ("CDR global score", ""),
    "MMSCORE": ("MMSE", "points"),
    "LDELTOTAL": ("Logical Memory, delayed recall", "points"),
    "LIMMTOTAL": ("Logical Memory, immediate recall", "points"),
    "mPACCdigit": ("Modified PACC with digit symbol", ""),
    "mPACCtrailsB": ("Modified PACC with Trails B", ""),
    "ADAS11": ("ADAS-Cog 11", "points"),
    "ADAS13": ("ADAS-Cog 13", "points"),
    "ADASQ4": ("ADAS-Cog delayed word recall", "points"),
    "RAVLT_immediate": ("RAVLT immediate recall", "words"),
    "RAVLT_learning": ("RAVLT learning", "words"),
    "RAVLT_forgetting": ("RAVLT forgetting", "words"),
    "RAVLT_perc_forgetting": ("RAVLT forgetting", "%"),
    "TRABSCOR": ("Trail Making Test B", "s"),
    "DIGITSCOR": ("Digit symbol substitution", "points"),
    "ADNI_MEM": ("Memory composite", ""),
    "ADNI_EF": ("Executive function composite", ""),
    "ADNI_EF2": ("Executive function composite 2", ""),
    "ADNI_LAN": ("Language composite", ""),
    "ADNI_VS": ("Visuospatial composite", ""),
    "VSBPSYS": ("Systolic blood pressure", "mmHg"),
    "VSBPDIA": ("Diastolic blood pressure", "mmHg"),
    "VSPULSE": ("Pulse", "per minute"),
    "hippocampus_icv": ("Hippocampal volume / ICV", ""),
    "MidTemp": ("Middle temporal volume", "mm³"),
    "WholeBrain": ("Whole brain volume", "mm³"),
    "pT217_F": ("Plasma p-tau217, Lumipulse", "pg/mL"),
    "AB42_F": ("Plasma Aβ42, Lumipulse", "pg/mL"),
    "AB40_F": ("Plasma Aβ40, Lumipulse", "pg/mL"),
    "AB42_AB40_F": ("Plasma Aβ42/Aβ40, Lumipulse", ""),
    "pT217_AB42_F": ("Plasma p-tau217/Aβ42, Lumipulse", ""),
    "NfL_F": ("Plasma NfL, Lumipulse", "pg/mL"),
    "GFAP_F": ("Plasma GFAP, Lumipulse", "pg/mL"),
    "NfL_Q": ("Plasma NfL, Simoa", "pg/mL"),
    "GFAP_Q": ("Plasma GFAP, Simoa", "pg/mL"),
    "pT217_C2N": ("Plasma p-tau217, C2N", "pg/mL"),
    "npT217_C2N": ("Plasma unphosphorylated tau217, C2N", "pg/mL"),
    "pT217_npT217_C2N": ("Plasma p-tau217 ratio, C2N", "%"),
    "AB42_C2N": ("Plasma Aβ42, C2N", "pg/mL"),
    "AB40_C2N": ("Plasma Aβ40, C2N", "pg/mL"),
    "AB42_AB40_C2N": ("Plasma Aβ42/Aβ40, C2N", ""),
    "APS2_C2N": ("Amyloid probability score 2, C2N", ""),
    "PLASMAPTAU181": ("Plasma p-tau181", "pg/mL"),
    "PLASMA_NFL": ("Plasma NfL", "pg/mL"),
}
# In another table, TAU may be from plasma and Hippocampus a thickness.
_ONLY_IN_ADNI = {
    "AGE": ("Age", "years"),
    "APOE4": ("APOE4", "alleles"),
    "BMI": ("Body mass index", "kg/m²"),
    "MMSE": ("MMSE", "points"),
    "MOCA": ("MoCA", "points"),
    "FAQ": ("Functional Activities Questionnaire", "points"),
    "Hippocampus": ("Hippocampal volume", "mm³"),
    "Ventricles": ("Ventricular volume", "mm³"),
    "Entorhinal": ("Entorhinal volume", "mm³"),
    "Fusiform": ("Fusiform volume", "mm³"),
    "ICV": ("Intracranial volume", "mm³"),
    "FDG": ("FDG PET", "SUVR"),
    "AV45": ("Florbetapir PET", "SUVR"),
    "FBB": ("Florbetaben PET", "SUVR"),
    "NAV": ("NAV4694 PET", "SUVR"),
    "PIB": ("PiB PET", "SUVR"),
    "CENTILOIDS": ("Amyloid PET", "Centiloids"),
    "ABETA": ("CSF Aβ42", "pg/mL"),
    "TAU": ("CSF total tau", "pg/mL"),
    "PTAU": ("CSF p-tau181", "pg/mL"),
    "age": ("Age", "years"),
    "education": ("Education", "years"),
}
# The left hemisphere's regions, from number 11 on.
_LEFT = (
    "accumbens, amygdala, banks of the STS, caudal anterior cingulate, caudal middle frontal, caudate, "
    "cerebellar cortex, cerebellar white matter, cerebral cortex, cerebral white matter, choroid plexus, "
    "corpus callosum, cuneus, entorhinal, frontal pole, fusiform, hemisphere, hemisphere white matter, hippocampus, "
    "inferior lateral ventricle, inferior parietal, inferior temporal, interior, isthmus cingulate, lateral occipital, "
    "lateral orbitofrontal, lateral ventricle, lingual, medial orbitofrontal, middle temporal, "
    "non-white-matter hypointensity, pallidum, paracentral, parahippocampal, pars opercularis, pars orbitalis, "
    "pars triangularis, pericalcarine, postcentral, posterior cingulate, precentral, precuneus, putamen, "
    "rostral anterior cingulate, rostral middle frontal, superior frontal, superior parietal, superior temporal, "
    "supramarginal, temporal pole, thalamus, transverse temporal, undetermined, unknown, ventral diencephalon, vessel, "
    "white-matter hypointensity"
)
_REGIONS = {
    **dict(enumerate(("Brainstem", "Anterior corpus callosum", "Central corpus callosum"), 1)),
    **dict(enumerate(("Mid-anterior corpus callosum", "Mid-posterior corpus callosum"), 4)),
    **dict(enumerate(("Posterior corpus callosum", "CSF", "Fifth ventricle", "Fourth ventricle", "Intracranial"), 6)),
    **{number: f"Left {name}" for number, name in enumerate(_LEFT.split(", "), 11)},
    **{number: f"Right {name}" for number, name in enumerate(_LEFT.split(", "), 11 + RIGHT)},
    **dict(enumerate(("Non-white-matter hypointensity", "Optic chiasm"), 68)),
    **dict(enumerate(("Third ventricle", "White-matter hypointensity", "Left insula", "Right insula"), 127)),
    **{number: f"{side} cortical grey matter" for number, side in enumerate(("Left", "Right", "Total"), 147)},
    **{number: f"{side} cortical white matter" for number, side in enumerate(("Left", "Right", "Total"), 150)},
    **dict(enumerate(("Subcortical grey matter", "Total grey matter", "Supratentorial"), 153)),
}
_MEASURES = {
    "SV": ("volume", "mm³"),
    "CV": ("volume", "mm³"),
    "SA": ("area", "mm²"),
    "TA": ("thickness", "mm"),
    "TS": ("thickness SD", "mm"),
}
_DERIVED = {"mri_icv": ("volume / ICV", ""), "mri_change": ("volume change", "% a year")}


def marker_name(code: str, from_adni: bool) -> tuple[str, str]:
    """A marker's name and unit. An unknown code is its own name, and only ADNI's own files have known units."""
    family, _, own = code.rpartition("/") if not code.startswith("plasma/") else code.partition("/")
    region = re.fullmatch(r"ST(\d+)(SV|CV|SA|TA|TS)", own)
    if region and int(region[1]) in _REGIONS:
        measure, unit = _DERIVED.get(family, _MEASURES[region[2]])
        name = f"{_REGIONS[int(region[1])]} {measure}"
    elif family == "thickness":
        name, unit = f"{own.capitalize()} thickness", "mm"
    elif family == "plasma" and (analyte := re.fullmatch(r"(.+?) \(([^()]*)\)", own)):
        return re.sub(r" \([^()]*\)$", "", analyte[1]), analyte[2]  # the panel's own heading has the unit
    else:
        known = _CODES | _ONLY_IN_ADNI if from_adni else _CODES
        name, unit = known.get(own if from_adni and own in _CODES else code, (code, ""))
    return name, unit if from_adni else ""
