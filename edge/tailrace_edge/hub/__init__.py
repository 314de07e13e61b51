"""Who gets what next. The hub does no I/O: it asks for reads, is given their results, and calls clients."""
