#!lua flags=no-writes
-- Read a partition's `since`, for an export's last line.
-- KEYS: its meta key.  Returns the time from which the partition has lost nothing.
--include lua/channel
--include lua/vouch

return vouched_since(KEYS[1]) or now
