title: Convergence of WBDF and xDeepFM
protocol: two-fold
repeats: 5
tables: [criteo, avazu, higgs, susy, kdd99, nsl_kdd, pokerhand-4, pokerhand-6, poker, covtype,
         localization, adult]
models:
  WBDF: {architecture: wbdf}
  xDeepFM: {architecture: xdeepfm}
metrics: [epochs, log_loss]
curves: [training_loss, validation_loss]
