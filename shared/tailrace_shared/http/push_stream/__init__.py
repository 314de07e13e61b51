"""What edge and writer share of the push stream module's protocol."""
