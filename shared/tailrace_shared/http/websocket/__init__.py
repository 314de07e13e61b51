"""The WebSocket protocol, for both lanes."""
