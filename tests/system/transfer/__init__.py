"""Export, import, loading a file, and the data that every later release must read."""
