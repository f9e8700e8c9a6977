title: WBDF and xDeepFM on interactions of 4, 5 and 6 cards
protocol: two-fold
repeats: 5
tables: [pokerhand-4, pokerhand-5, pokerhand-6]
models:
  WBDF: {architecture: wbdf}
  xDeepFM: {architecture: xdeepfm}
metrics: [accuracy, log_loss]
