kind: adni
