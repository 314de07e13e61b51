#!lua flags=allow-oom
-- Stop vouching for empty channels' positions that are so old that another keep_for may have forgotten messages.
-- KEYS: a partition's record.
--include lua/channel

local since = tonumber(redis.call('HGET', KEYS[1], 'since'))
if since and since < now - HEAD_GRACE then redis.call('HSET', KEYS[1], 'since', now - HEAD_GRACE) end
return 1
