"""Retracting and erasing; bans, locks and revocations; finding a sender's messages."""
