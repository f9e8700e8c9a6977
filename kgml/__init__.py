"""Train on a biased table, with what you know about the population."""

__version__ = "0.1.0"
