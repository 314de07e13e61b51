"""Who a client is, and what the rules let that client do."""
