name: onset
