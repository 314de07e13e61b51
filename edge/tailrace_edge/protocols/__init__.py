"""The protocols that clients speak. None imports another."""
