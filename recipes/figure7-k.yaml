title: The effect of k, the parents that a column has in the BIN
protocol: two-fold
repeats: 5
tables: [pokerhand-6]
models:
  k = 1: {k: 1}
  k = 2: {k: 2}
  k = 3: {k: 3}
  xDeepFM: {architecture: xdeepfm}
metrics: [accuracy, log_loss]
