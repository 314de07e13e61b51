#!lua flags=allow-oom
-- Create a partition's record and doorbell if they are missing.
-- KEYS: the record, the doorbell.  ARGV: the format version, the number of partitions.
-- Returns the stored version and number of partitions, and the ID of the last ring.
--include channel

local meta = redis.call('HMGET', KEYS[1], 'version', 'partitions', 'evictions', 'since')
local version, partitions, seen, since = unpack(meta)
if version and not string.match(version, '^%d+$') then return redis.error_reply('ERR bad version in ' .. KEYS[1]) end
if version and version ~= ARGV[1] then return {version, '0', ''} end
if version and not string.match(partitions or '', '^[1-9]%d*$') then
  return redis.error_reply('ERR bad number of partitions in ' .. KEYS[1])
end

local evicted = evictions()
if not version then
  version, partitions = ARGV[1], ARGV[2]
  redis.call('HSET', KEYS[1], 'version', version, 'partitions', partitions, 'since', now, 'evictions', evicted)
elseif not tonumber(since) then
  redis.call('HSET', KEYS[1], 'since', now, 'evictions', evicted)
elseif evicted ~= seen then
  redis.call('HSET', KEYS[1], 'evictions', evicted)
  if evicted ~= '0' then redis.call('HSET', KEYS[1], 'since', now) end
end

local last = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
return {version, partitions, last and last[1] or ring(KEYS[2], '')}
