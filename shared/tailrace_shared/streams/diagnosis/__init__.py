"""What a Redis says about itself, and what it allows."""
