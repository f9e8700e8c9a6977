"""Studies, recipes, data sets and the paper's protocols."""
