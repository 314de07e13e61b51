#!lua flags=no-writes
-- Find the note that has an entry's number.
-- KEYS: a channel's five.  ARGV: the number.
-- Returns the note or '', or the channel's facts if it is asleep.
--include lua/channel
--include read/sleeping

local keys = channel_keys(1)
local head = load_head(keys, true)
if head and head.asleep then return facts_of(head) end
return redis.call('ZRANGEBYSCORE', keys.notes, ARGV[1], ARGV[1])[1] or ''
