base:
  normalize_observations: true
  initialization: orthogonal
  actor: {hidden_sizes: [32], lr: 0.03}
