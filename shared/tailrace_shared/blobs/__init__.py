"""Large bodies, which are kept outside Redis."""
