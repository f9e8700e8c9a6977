"""Training, the fitted model, metrics and explanations."""
