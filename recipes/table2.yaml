title: WBDF against its parts and Wide & Deep
protocol: two-fold
repeats: 5
tables: [criteo, avazu, higgs, susy, kdd99, nsl_kdd, pokerhand-4, pokerhand-6, poker, covtype,
         localization, adult]
models:
  WBDF: {architecture: wbdf}
  WD: {architecture: wd}
  B: {architecture: b}
  W: {architecture: w}
  D: {architecture: d}
  F: {architecture: f}
metrics: [accuracy, log_loss]
published:
  criteo: {WBDF: 81.65, WD: 79.73, B: 78.91, W: 76.12, D: 75.61, F: 73.67}
  avazu: {WBDF: 82.12, WD: 81.17, B: 81.30, W: 80.19, D: 81.33, F: 80.22}
  higgs: {WBDF: 89.38, WD: 88.11, B: 87.63, W: 78.10, D: 85.10, F: 77.76}
  susy: {WBDF: 87.65, WD: 86.30, B: 87.11, W: 80.10, D: 83.75, F: 78.93}
  kdd99: {WBDF: 98.37, WD: 94.10, B: 92.90, W: 89.80, D: 93.20, F: 89.86}
  nsl_kdd: {WBDF: 96.55, WD: 90.20, B: 88.71, W: 87.10, D: 87.70, F: 87.30}
  pokerhand-4: {WBDF: 96.39, WD: 83.12, B: 82.33, W: 78.25, D: 80.15, F: 77.19}
  pokerhand-6: {WBDF: 91.62, WD: 79.95, B: 80.35, W: 75.98, D: 79.27, F: 75.79}
  poker: {WBDF: 95.29, WD: 80.70, B: 81.10, W: 76.90, D: 79.70, F: 76.69}
  covtype: {WBDF: 91.26, WD: 88.20, B: 87.96, W: 83.20, D: 84.90, F: 83.09}
  localization: {WBDF: 72.09, WD: 65.01, B: 66.70, W: 63.80, D: 64.20, F: 63.67}
  adult: {WBDF: 87.57, WD: 83.50, B: 85.70, W: 81.70, D: 82.68, F: 80.96}
