"""Where the repository's own files are."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]

# What releases have stored and exported: see the README.md beside them.
STORED = CHECKOUT / "tests/support/fixtures/format-1"
STORED_2 = CHECKOUT / "tests/support/fixtures/format-2"
EXPORT = CHECKOUT / "tests/support/fixtures/export-1.ndjson"
EXPORT_2 = CHECKOUT / "tests/support/fixtures/export-2.ndjson"
