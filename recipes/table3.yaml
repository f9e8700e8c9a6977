title: WBDF against xDeepFM, DCN, FNN and logistic regression
protocol: two-fold
repeats: 5
tables: [criteo, avazu, higgs, susy, kdd99, nsl_kdd, pokerhand-4, pokerhand-6, poker, covtype,
         localization, adult]
models:
  WBDF: {architecture: wbdf}
  xDeepFM: {architecture: xdeepfm}
  DCN: {architecture: dcn}
  FNN: {architecture: fnn}
  LR: {architecture: lr}
metrics: [accuracy, log_loss]
published:
  criteo: {WBDF: 81.65, xDeepFM: 81.52, DCN: 81.46, FNN: 80.83, LR: 76.12}
  avazu: {WBDF: 82.12, xDeepFM: 82.10, DCN: 82.01, FNN: 81.99, LR: 78.67}
  higgs: {WBDF: 89.38, xDeepFM: 89.71, DCN: 89.25, FNN: 88.13, LR: 75.22}
  susy: {WBDF: 87.65, xDeepFM: 87.59, DCN: 87.32, FNN: 86.91, LR: 77.67}
  kdd99: {WBDF: 98.37, xDeepFM: 97.22, DCN: 96.90, FNN: 93.91, LR: 87.93}
  nsl_kdd: {WBDF: 96.55, xDeepFM: 96.37, DCN: 95.10, FNN: 90.53, LR: 86.10}
  pokerhand-4: {WBDF: 96.39, xDeepFM: 95.71, DCN: 84.61, FNN: 84.12, LR: 72.67}
  pokerhand-6: {WBDF: 91.62, xDeepFM: 90.07, DCN: 82.73, FNN: 81.79, LR: 68.93}
  poker: {WBDF: 95.29, xDeepFM: 94.11, DCN: 83.91, FNN: 83.60, LR: 73.11}
  covtype: {WBDF: 91.26, xDeepFM: 91.12, DCN: 91.03, FNN: 90.86, LR: 75.27}
  localization: {WBDF: 72.09, xDeepFM: 73.56, DCN: 67.12, FNN: 65.83, LR: 61.87}
  adult: {WBDF: 87.57, xDeepFM: 87.16, DCN: 85.92, FNN: 84.73, LR: 78.91}
