"""Making a biased table on purpose, as the paper does."""
