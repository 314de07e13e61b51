"""What the edge and the writer both need. It imports neither."""
