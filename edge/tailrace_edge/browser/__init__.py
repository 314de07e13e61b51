"""The browser client, and the route that serves it."""
