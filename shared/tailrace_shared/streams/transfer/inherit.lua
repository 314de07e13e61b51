#!lua flags=allow-oom
-- After a whole import, accept cursors from empty channels as far back as the source did, and no further.
-- KEYS: a partition's meta key.  ARGV: the source's `since`.
-- Only the first import may lower `since`: whatever raised it after that may have lost data.
--include lua/channel
--include lua/vouch

local since, imported = unpack(redis.call('HMGET', KEYS[1], 'since', 'imported'))
if not tonumber(since) then return redis.error_reply('ERR ' .. KEYS[1] .. ' was lost') end
if tonumber(ARGV[1]) > tonumber(since) or (not imported and evictions() == '0') then since = ARGV[1] end
redis.call('HSET', KEYS[1], 'since', since, 'imported', now)
return 1
