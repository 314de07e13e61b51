"""The firehose without I/O: its cursor, its references, and the page that they make."""
