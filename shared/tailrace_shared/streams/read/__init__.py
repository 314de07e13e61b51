"""Reading channels, and learning which have changed."""
