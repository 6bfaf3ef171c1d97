kind: geo
