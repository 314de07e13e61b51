#!lua flags=allow-oom
-- Decide which writer does a job. Every writer asks each second. None gets the lease while their rules differ, as in a rollout.
-- KEYS: the job's record.  ARGV: the writer's name, a digest of its rules or '' if they may differ, a chore just
--   finished or ''; then for each chore whose end is recorded, its name and 1 if new rules make it due again.
-- Returns {} while the rules differ, and {0} if another writer holds the lease. Otherwise 1, the time, when the record
-- was made, when the rules last changed, and when each chore was last finished.
--include lua/clock

local SETTLE, LEASE = 3000, 6000 -- ms: for which the rules must have stood still, and for which a lease lasts
local record, writer, digest, finished = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local rules, changed, began, holder, lease = unpack(redis.call('HMGET', record, 'rules', 'changed', 'began', 'holder', 'lease'))
if not rules or string.sub(rules, -2) == ' 2' then digest = digest .. ' 2' end -- the mark of format.lua

if rules ~= digest then
  began, changed = began or now, now
  redis.call('HSET', record, 'rules', digest, 'changed', changed, 'began', began, 'lease', 0)
  for i = 4, #ARGV, 2 do
    if ARGV[i + 1] == '1' then redis.call('HDEL', record, ARGV[i]) end
  end
end
if ARGV[2] ~= '' and math.abs(now - changed) < SETTLE then return {} end

local left = (tonumber(lease) or 0) - now
if holder ~= writer and left > 0 and left <= LEASE then return {0} end
if holder == writer and left > 0 and finished ~= '' then redis.call('HSET', record, finished, now) end
if holder ~= writer or left < LEASE * 2 / 3 then redis.call('HSET', record, 'holder', writer, 'lease', now + LEASE) end

local answer = {1, now, tonumber(began), tonumber(changed)}
for i = 4, #ARGV, 2 do answer[#answer + 1] = tonumber(redis.call('HGET', record, ARGV[i])) or 0 end
return answer
