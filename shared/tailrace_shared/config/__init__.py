"""What the operator sets: rules, limits and secrets."""
