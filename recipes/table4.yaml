title: AUC against models made for click prediction
protocol: holdout
repeats: 2
tables: [criteo, avazu]
models:
  WBDF: {architecture: wbdf}
  xDeepFM: {architecture: xdeepfm}
  ONN: {architecture: onn}
  FiBiNET: {architecture: fibinet}
  DCN: {architecture: dcn}
  IPNN: {architecture: ipnn}
metrics: [auc, log_loss]
published:
  criteo: {WBDF: 81.58, xDeepFM: 81.43, ONN: 81.48, FiBiNET: 81.31, DCN: 81.44, IPNN: 81.42}
  avazu: {WBDF: 79.85, xDeepFM: 79.33, ONN: 79.92, FiBiNET: 79.52, DCN: 79.31, IPNN: 79.44}
