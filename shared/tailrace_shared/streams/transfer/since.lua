#!lua flags=no-writes
-- KEYS: a partition's record.  Returns the time from which it has forgotten nothing.
--include lua/channel
--include lua/vouch

return vouched_since(KEYS[1]) or now
