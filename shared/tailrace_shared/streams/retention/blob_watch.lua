#!lua flags=allow-oom
-- Note that the sweep has seen a list of blobs, and say for how long it has seen it without a break.
-- A list that is in another Redis, or was last seen long ago, may have come from an older snapshot.
-- KEYS: the partition's list of blobs and its list of parked blobs; or its record of objects.
-- ARGV: this Redis's name, the longest pause that is no break, in ms; blobs' names.
-- Returns nil if the list has no owner; else {its mark, the ms without a break, the given blobs that are not listed}.
--include lua/clock

local owner = redis.call('HGET', KEYS[1], 'owner') or ''
local mark, since, seen, server = string.match(owner, '^mark (%x+) (%d+) (%d+) (%S+)$')
if not mark then return nil end

-- Each list vouches for the other. If Redis loses the parked blobs it gives up the mark, or they would pass for orphans.
if KEYS[2] and not redis.call('HGET', KEYS[2], 'owner') then
  if redis.call('HDEL', KEYS[1], 'parked') == 1 then
    redis.call('HDEL', KEYS[1], 'owner')
    return nil
  elseif redis.call('EXISTS', KEYS[2]) == 1 then
    redis.call('HSET', KEYS[2], 'owner', 1)
  end
end
if KEYS[2] and redis.call('EXISTS', KEYS[2]) == 1 then redis.call('HSET', KEYS[1], 'parked', 1) end

if server ~= ARGV[1] or math.abs(now - seen) > tonumber(ARGV[2]) then since = now end
redis.call('HSET', KEYS[1], 'owner', string.format('mark %s %d %d %s', mark, since, now, ARGV[1]))

local unlisted = {}
for i = 3, #ARGV do
  local listed = redis.call('HGET', KEYS[1], ARGV[i]) or redis.call('HGET', KEYS[2], ARGV[i])
  if not listed then unlisted[#unlisted + 1] = ARGV[i] end
end
return {mark, now - since, unlisted}
