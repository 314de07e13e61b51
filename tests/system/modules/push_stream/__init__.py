"""Scripts for the push stream module, and its recorded answers to them. See `recording.py`."""
