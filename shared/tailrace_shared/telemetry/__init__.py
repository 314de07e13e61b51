"""Telemetry: metrics, their two ways out (Prometheus text and OTLP), and traces."""
