-- From when a partition can vouch for having forgotten nothing. A key that Redis has evicted may have been any
-- channel's, and the count of evictions does not outlive a restart or a failover. So a partition's record holds
-- the count, and under an evicting policy the run of Redis that counted.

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
