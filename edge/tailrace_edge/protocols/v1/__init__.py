"""Tailrace's own protocol: WebSocket, SSE, long poll and iframe under `/v1`."""
