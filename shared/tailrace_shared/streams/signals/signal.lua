#!lua flags=allow-oom
-- Publish a client's signal, unless its sender is banned or its channel is locked.
-- KEYS: the record of the channel's partition, its bans and its locks.
-- ARGV: the channel's name, the sender or '', the topic, the parcel.
-- Returns what bars the signal, or '' if it was published.
--include lua/clock
--include append/bars

local bar = bar_of(KEYS[1], ARGV[1], ARGV[2])
if not bar then redis.call('SPUBLISH', ARGV[3], ARGV[4]) end
return bar or ''
