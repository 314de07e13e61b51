"""The push stream module's protocol, for subscribers."""
