#!lua
-- Give a channel that Redis lacks, or whose object is gone, the state of a sleeping one.
-- KEYS: the channel's five, and its partition's lists of retired objects and of blobs.
-- ARGV: the channel's name, its object's, its state, and the state to replace or ''; how many blobs it has, and each
--   one's name and its entry's ID; then the names of its other objects.
-- Returns 1; 0 if the object is being deleted; or else the state that Redis has, or '' if it has only the stream.
--include lua/channel
--include lua/asleep

local keys, name, object = channel_keys(1), ARGV[1], ARGV[2]
local state = redis.call('GET', keys.head) or ''
if state ~= '' and state ~= ARGV[4] or redis.call('EXISTS', keys.stream) > 0 then return state end
if string.find(redis.call('HGET', KEYS[6], object) or '', '^0 ') then return 0 end

local others = 6 + 2 * ARGV[5]
ring(keys.bell, name)
for i = 6, others - 1, 2 do redis.call('HSET', KEYS[7], ARGV[i], ARGV[i + 1] .. ' ' .. name) end
for i = others, #ARGV do retire(keys, name, ARGV[i]) end
redis.call('HDEL', KEYS[6], object)
redis.call('UNLINK', keys.notes)
redis.call('SET', keys.head, ARGV[3])
return 1
