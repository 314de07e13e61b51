"""A client's posts: the rate limit and the filter."""
