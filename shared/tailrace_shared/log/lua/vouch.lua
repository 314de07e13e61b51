-- From when a partition can vouch for having forgotten nothing, as stretch.lua would judge it.

local evicted
local function vouched_since(meta)
  local since, seen = unpack(redis.call('HMGET', meta, 'since', 'evictions'))
  evicted = evicted or evictions()
  return (evicted == seen or evicted == '0') and tonumber(since) or now
end
