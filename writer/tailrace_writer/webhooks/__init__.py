"""Webhooks: readers of the firehose that the writers run, and that POST what they read to a site."""
