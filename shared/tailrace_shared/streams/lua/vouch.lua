-- The time since which a partition is sure to have forgotten nothing. An evicted key may have been any channel's, and
-- Redis's count of evictions starts again at a restart or a failover. So a partition's record holds that count and,
-- under an evicting policy, the run ID of the Redis that counted.

local facts = {}
local function fact(section, name)
  facts[name] = facts[name] or string.match(redis.call('INFO', section), '\n' .. name .. ':(%S+)') or ''
  return facts[name]
end

local function evictions()
  return tostring(tonumber(fact('stats', 'evicted_keys')) or 0)
end

-- Returns that time, or nil if the record is missing; and whether open.lua has to bring the record up to date.
local function vouched_since(meta)
  local since, seen, counter = unpack(redis.call('HMGET', meta, 'since', 'evictions', 'evicting'))
  if not tonumber(since) then return nil, true end
  if counter and counter ~= fact('server', 'run_id') then return now, true end
  if evictions() == seen then return tonumber(since), false end
  return evictions() == '0' and tonumber(since) or now, true
end
