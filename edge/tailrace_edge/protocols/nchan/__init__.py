"""Nchan's protocol, at subscriber and pubsub locations."""
