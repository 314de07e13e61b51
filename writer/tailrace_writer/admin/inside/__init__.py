"""The routes that look inside a running system."""
