title: Generated rows against a bias made from a random forest's importances
protocol: bias
bias: {method: rf}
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
  adult: {Biased: 77.46, Generated: 81.42, Generated + biased: 81.68}
  susy: {Biased: 61.59, Generated: 74.69, Generated + biased: 78.59}
  higgs: {Biased: 74.76, Generated: 88.84, Generated + biased: 88.91}
  kdd99: {Biased: 88.30, Generated: 88.82, Generated + biased: 90.96}
