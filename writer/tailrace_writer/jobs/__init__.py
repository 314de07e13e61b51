"""Work that one writer at a time does."""
