"""Bans, locks, revocations and a sender's messages, through restarts and faults."""
