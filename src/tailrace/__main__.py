"""`python -m tailrace` is the `tailrace` command."""

from tailrace.cli import main

if __name__ == "__main__":
    main(prog_name="tailrace")
