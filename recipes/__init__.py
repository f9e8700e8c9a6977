"""The paper's experiments, and example specs, as YAML."""
