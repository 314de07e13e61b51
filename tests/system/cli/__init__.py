"""The `tailrace` command and the Makefile, run as a user runs them."""
