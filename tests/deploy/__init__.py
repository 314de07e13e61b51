"""What we ship for deployment, run as far as it can be without a container engine."""
