"""Going to sleep and waking, over real processes."""
