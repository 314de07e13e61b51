"""One client's life: opening, heartbeat, token expiry and drain."""
