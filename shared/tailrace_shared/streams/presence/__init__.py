"""Who is in each room, as Redis keeps it. state.lua describes the keys."""
