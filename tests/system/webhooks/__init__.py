"""Webhooks, from real writers to real receivers."""
