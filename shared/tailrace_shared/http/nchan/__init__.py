"""What edge and writer share of Nchan's protocol."""
