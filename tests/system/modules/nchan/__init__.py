"""Scripts that Debian's Nchan and Tailrace must answer alike. `suite.py` gathers them."""
