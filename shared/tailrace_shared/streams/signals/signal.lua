#!lua flags=allow-oom
-- Publish a signal, unless it is a repeat, or a client's whose sender is banned or whose channel is locked.
-- KEYS: the record of the channel's partition, its bans and its locks; then its idempotency key, if it has one.
-- ARGV: the channel's name, the sender or '', the topic, the parcel, and 1 if a client sent it.
-- Returns what bars the signal, or '' if it has been published.
--include lua/clock
--include append/bars

local KEY_MS = 30000 -- a browser resends at once, and a signal is stale long before this

local bar = ARGV[5] == '1' and bar_of(KEYS[1], ARGV[1], ARGV[2])
if bar then return bar end
if not KEYS[4] or redis.call('SET', KEYS[4], '', 'NX', 'PX', KEY_MS) then redis.call('SPUBLISH', ARGV[3], ARGV[4]) end
return ''
