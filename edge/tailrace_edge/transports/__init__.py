"""The transports: each is a wire format, and its own way to say hello and goodbye."""
