"""Files that carry messages: exports, and existing comments to load."""
