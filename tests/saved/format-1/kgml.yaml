# A kgml study. Commands run in this folder take what you leave out from here.
# You can add roles under `columns`, and name tables of your own under `tables`.
kgml: 1
columns:
  target: default
tables:
  reference: tables/reference.parquet
  validation: tables/validation.parquet
  test: tables/test.parquet
  biased: tables/biased.parquet
  generated: tables/generated.parquet
