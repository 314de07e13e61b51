#!lua flags=allow-oom
-- Delete a firehose's old references. Its head stays, so that a reader that missed nothing gets no gap.
-- KEYS: the firehose.  ARGV: the age in ms past which a reference is gone.
-- Returns 1 if another call could delete more, or else 0.
--include lua/channel

local TRIMMED, COPIED = 10000, 200 -- references in one call
local key, cutoff = KEYS[1], cutoff_of(tonumber(ARGV[1]))

local old = redis.call('XRANGE', key, '-', string.format('%d', math.max(0, cutoff - 1)), 'COUNT', 2)
if not old[1] then return 0 end
local kept = redis.call('XRANGE', key, cutoff, '+', 'COUNT', COPIED + 1)
if #kept > COPIED then
  if redis.call('XTRIM', key, 'MINID', '~', cutoff, 'LIMIT', TRIMMED) > 0 then return 1 end
  redis.call('XTRIM', key, 'MINID', cutoff)
  return 0
end

-- A trimmed channel's name would stay in its stream node, for long if the stream grows this slowly. So copy the rest.
if not kept[1] then
  if not old[2] and old[1][2][6] == '' then return 0 end
  local last = redis.call('XREVRANGE', key, '+', '-', 'COUNT', 1)[1]
  kept[1] = {last[1], {'p', '0-0', 's', last[2][4] or '-', 'r', ''}}
end
redis.call('UNLINK', key)
for _, raw in ipairs(kept) do redis.call('XADD', key, raw[1], unpack(raw[2])) end
return 0
