"""The data and its pure rules: names, positions, cursors, records, events, the chain. No I/O."""
