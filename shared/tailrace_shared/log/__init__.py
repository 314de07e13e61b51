"""The log: everything that knows a key's name or calls Redis."""
