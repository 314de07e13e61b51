"""What `locustfile.py` is made of."""
