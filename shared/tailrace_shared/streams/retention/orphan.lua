#!lua flags=allow-oom
-- Retire an object that was found in the store, unless its channel's state names it or it is retired already.
-- KEYS: the channel's five, its partition's list of retired objects.  ARGV: the channel's name, the object's.
-- Returns 'named', 'listed' or 'retired'.
--include lua/channel
--include lua/asleep

local keys = channel_keys(1)
if string.find(redis.call('GET', keys.head) or '', ARGV[2], 1, true) then return 'named' end
if redis.call('HGET', KEYS[6], ARGV[2]) then return 'listed' end
retire(keys, ARGV[1], ARGV[2])
return 'retired'
