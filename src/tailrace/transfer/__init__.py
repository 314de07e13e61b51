"""Files of messages: the export file, and what `publish --file` loads."""
