#!lua flags=allow-oom
-- Decide who sweeps. Every writer asks each second, and nobody sweeps while their rules differ, as in a rollout.
-- KEYS: the sweep's record.  ARGV: the writer's name, a digest of its rules, a chore just finished or ''.
-- Returns {} while rules differ; else 1 or 0 for whether it is this writer's turn, the time, when the record was
-- made, when the rules last changed, and when each chore was last finished.

local SETTLE, LEASE = 3000, 6000
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local rules, changed, began, holder, lease = unpack(redis.call('HMGET', KEYS[1], 'rules', 'changed', 'began', 'holder', 'lease'))

if rules ~= ARGV[2] then
  began, changed = began or now, now
  redis.call('HSET', KEYS[1], 'rules', ARGV[2], 'changed', changed, 'began', began, 'lease', 0)
  redis.call('HDEL', KEYS[1], 'retention')
end
if math.abs(now - changed) < SETTLE then return {} end

local left = (tonumber(lease) or 0) - now
if holder ~= ARGV[1] and left > 0 and left <= LEASE then return {0} end
if holder == ARGV[1] and left > 0 and ARGV[3] ~= '' then redis.call('HSET', KEYS[1], ARGV[3], now) end
if holder ~= ARGV[1] or left < LEASE * 2 / 3 then redis.call('HSET', KEYS[1], 'holder', ARGV[1], 'lease', now + LEASE) end
local done = redis.call('HMGET', KEYS[1], 'retention', 'orphans')
return {1, now, tonumber(began), tonumber(changed), tonumber(done[1]) or 0, tonumber(done[2]) or 0}
