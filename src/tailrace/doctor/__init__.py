"""The checks of `tailrace doctor`. They read and report; the command prints."""
