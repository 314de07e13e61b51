#!lua flags=no-writes
-- KEYS: a partition's meta key.  Returns the time from which the partition has lost nothing.
--include lua/channel
--include lua/vouch

return vouched_since(KEYS[1]) or now
