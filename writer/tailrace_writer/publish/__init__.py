"""A backend's messages: single, batch and large."""
