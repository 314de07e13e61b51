"""The log: every caller of Redis, each beside its Lua. `lua/` holds what several scripts share."""
