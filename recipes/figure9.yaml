title: Attention on each part over the epochs
protocol: two-fold
repeats: 1
tables: [adult]
# A patience of 0 trains every epoch.
models:
  30% of rows: {share: 0.3, epochs: 200, patience: 0}
  50% of rows: {share: 0.5, epochs: 200, patience: 0}
  70% of rows: {share: 0.7, epochs: 200, patience: 0}
  100% of rows: {share: 1.0, epochs: 200, patience: 0}
metrics: [accuracy]
curves: [attention]
