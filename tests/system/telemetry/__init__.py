"""Metrics, traces, and the dashboard and alerts that are built on them."""
