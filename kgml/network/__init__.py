"""A discrete Bayesian network: counts, structure, tables, sampling and inference."""
