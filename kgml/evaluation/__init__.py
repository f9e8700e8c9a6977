"""How well a model does: on labelled rows, on the population, and on a batch without labels."""
