title: Generated rows against a bias made from SHAP values
protocol: bias
bias: {method: shap}
repeats: 5
tables: [adult, susy, higgs, kdd99]
models:
  Biased: {train_on: biased}
  Generated: {train_on: generated}
  Generated + biased: {train_on: [generated, biased]}
  # Not in the paper. Its BIN sees the whole reference; `correct` gets 500 unbiased rows.
  Reference: {train_on: reference}
  Correct: {correct: 500}
metrics: [accuracy, log_loss]
lift: [Generated + biased, Biased]
published:
  adult: {Biased: 81.58, Generated: 81.42, Generated + biased: 83.46}
  susy: {Biased: 70.91, Generated: 74.69, Generated + biased: 77.13}
  higgs: {Biased: 85.78, Generated: 88.84, Generated + biased: 89.62}
  kdd99: {Biased: 78.04, Generated: 88.82, Generated + biased: 91.90}
