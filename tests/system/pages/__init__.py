"""Pages of history that an edge keeps in memory, or reads once for many."""
