#!lua flags=no-writes
-- Describe a channel.
-- KEYS: the channel's five.  ARGV: its retention.
-- Returns how many messages it shows, and its last ID ('' if it has none).
--include lua/channel
--include lua/retention

local keys = channel_keys(1)
local head = load_head(keys)
if not head then return {0, ''} end
local first = oldest_shown(keys, head, retention_of(ARGV[1]))
return {first and messages_between(keys, first.n, head.n) or 0, head.id}
