#!lua flags=allow-oom
-- Empty a quiet partition's doorbell, whose rings would name channels long after those were erased or had expired.
-- KEYS: the doorbell.  ARGV: none.
--include lua/channel

local first = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
if not first or split(first[1]) > now - HEAD_GRACE then return 0 end
-- Trimming only some rings would leave their bytes in a stream node. The new ring continues the chain.
local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
redis.call('XTRIM', KEYS[1], 'MAXLEN', 0)
redis.call('XADD', KEYS[1], '*', 'p', last[1], 'c', '')
return 1
