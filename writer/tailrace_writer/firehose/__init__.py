"""The firehose, for the backend."""
