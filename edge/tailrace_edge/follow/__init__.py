"""Following the log: doorbells in, reads out."""
