"""What people know: expert specs, marginals and other tools' networks."""
