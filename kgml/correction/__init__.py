"""Selection, diagnosis, the corrected fit and its verdict."""
