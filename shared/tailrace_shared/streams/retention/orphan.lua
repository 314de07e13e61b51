#!lua flags=allow-oom
-- Retire an object that was found in the store, unless its channel's state names it or it is retired already.
-- If Redis has nothing of the channel, as after an eviction or a restore, the object may be its only copy, and stays.
-- KEYS: the channel's five, its partition's list of retired objects.
-- ARGV: the channel's name, the object's, the time after which it need not stay ('' for never).
-- Returns 'named', 'listed', 'unknown' or 'retired'.
--include lua/channel
--include lua/asleep

local keys = channel_keys(1)
if string.find(redis.call('GET', keys.head) or '', ARGV[2], 1, true) then return 'named' end
if redis.call('HGET', KEYS[6], ARGV[2]) then return 'listed' end
if redis.call('EXISTS', keys.head, keys.stream) == 0 and now <= (tonumber(ARGV[3]) or now) then return 'unknown' end
retire(keys, ARGV[1], ARGV[2])
return 'retired'
