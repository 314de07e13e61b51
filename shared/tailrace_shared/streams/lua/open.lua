#!lua flags=allow-oom
-- Create a partition's record and doorbell if they are missing, and raise its format if asked to.
-- KEYS: the record, the doorbell.  ARGV: the newest known format, the number of partitions, the least format to have.
-- Returns the stored version and number of partitions, and the ID of the last ring.
--include lua/channel
--include lua/vouch

local meta = redis.call('HMGET', KEYS[1], 'version', 'partitions', 'evicting', 'primary')
local version, partitions, counter, primary = unpack(meta)
if version and not string.match(version, '^%d+$') then return redis.error_reply('ERR bad version in ' .. KEYS[1]) end
if version and not is_known_format(version, ARGV[1]) then return {version, '0', ''} end
if version and not string.match(partitions or '', '^[1-9]%d*$') then
  return redis.error_reply('ERR bad number of partitions in ' .. KEYS[1])
end

local since, outdated = vouched_since(KEYS[1])
if not version then
  version, partitions = ARGV[3], ARGV[2]
  redis.call('HSET', KEYS[1], 'version', version, 'partitions', partitions, 'since', now, 'evictions', evictions())
elseif outdated then
  redis.call('HSET', KEYS[1], 'since', since or now, 'evictions', evictions())
end
if tonumber(version) < tonumber(ARGV[3]) then redis.call('HSET', KEYS[1], 'version', ARGV[3]) end
local server = string.sub(fact('server', 'run_id'), 1, 6) -- as `Connection.server`
local named = server .. ' ' .. parity_of(primary, server)
if named ~= primary then redis.call('HSET', KEYS[1], 'primary', named) end
local policy = fact('memory', 'maxmemory_policy')
if policy == 'noeviction' or policy == '' then
  if counter then redis.call('HDEL', KEYS[1], 'evicting') end
elseif counter ~= fact('server', 'run_id') then
  redis.call('HSET', KEYS[1], 'evicting', fact('server', 'run_id'))
end

local last = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
return {version, partitions, last and last[1] or ring(KEYS[2], '')}
