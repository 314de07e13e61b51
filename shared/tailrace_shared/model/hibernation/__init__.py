"""A sleeping channel's object, and reading a channel from it. docs/reference/storage.md has the format."""
