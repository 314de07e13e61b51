#!lua flags=allow-oom
-- After a change of rules, stop vouching for an empty channel's position if it is older than HEAD_GRACE:
-- under the earlier keep_for, a later message may have expired and been forgotten.
-- KEYS: a partition's record.  ARGV: none.
--include lua/channel

local since = tonumber(redis.call('HGET', KEYS[1], 'since'))
if since and since < now - HEAD_GRACE then redis.call('HSET', KEYS[1], 'since', now - HEAD_GRACE) end
return 1
