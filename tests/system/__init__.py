"""Real processes that a test starts, stops or breaks for itself."""
