title: WBDF with and without its attention layer
protocol: two-fold
repeats: 5
tables: [criteo, avazu, higgs, susy, kdd99, nsl_kdd, pokerhand-4, pokerhand-6, poker, covtype,
         localization, adult]
models:
  WBDF: {architecture: wbdf}
  W+B+D+F: {attention: none}
metrics: [accuracy, log_loss]
