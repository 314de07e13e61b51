"""What a backend does beside publishing: moderation, channel info and history."""
