"""What Redis keeps for each webhook."""
