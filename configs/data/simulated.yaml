kind: simulated
