title: The two forms of BIN, Eq. 7 (WBDF) and Eq. 6 (WBDF*)
protocol: two-fold
repeats: 5
tables: [criteo, avazu, higgs, susy, kdd99, nsl_kdd, pokerhand-4, pokerhand-6, poker, covtype,
         localization, adult]
models:
  WBDF: {broad: eq7}
  WBDF*: {broad: eq6}
metrics: [accuracy, seconds]
