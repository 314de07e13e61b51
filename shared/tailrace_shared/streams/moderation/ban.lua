#!lua flags=allow-oom
-- Change the bans of partition 0, which the other partitions copy.
-- KEYS: the bans' order, the times at which senders are due for the sweep, then each hash of bans that this call can
--   reach, partition 0's first.
-- ARGV: a step; then for each sender its name and a ban, or '' for none.
--   put:     store the ban
--   restore: the same, unless it has ended or the sender has a later one
--   expire:  delete the sender's ban if it has ended
--   settle:  if this is still the sender's ban, the copies are right, and the sweep need not return until it ends
-- Returns each sender's ban afterwards.
--include lua/clock

local MEND = 10000 -- ms after a change at which the sweep checks the copies, in case the writer did not finish
local order, due, step = KEYS[1], KEYS[2], ARGV[1]

local function field(ban, name) return ban ~= '' and tonumber(cjson.decode(ban)[name]) or nil end
local function has_ended(ban) return (field(ban, 'until') or math.huge) <= now end

local function unlist(key, sender) -- the documented ACL has no ZREM
  redis.call('ZADD', key, 0, sender)
  redis.call('ZREMRANGEBYSCORE', key, 0, 0)
end

-- Scores count down from -1, so the newest ban comes first, and a score can be a cursor.
local function store(sender, ban)
  for i = 3, #KEYS do
    if ban == '' then redis.call('HDEL', KEYS[i], sender) else redis.call('HSET', KEYS[i], sender, ban) end
  end
  if ban == '' then
    unlist(order, sender)
  else
    local newest = redis.call('ZRANGEBYSCORE', order, '-inf', -1, 'WITHSCORES', 'LIMIT', 0, 1)[2]
    redis.call('ZADD', order, (newest or 0) - 1, sender)
  end
  return ban
end

local answers = {}
for i = 2, #ARGV, 2 do
  local sender, given = ARGV[i], ARGV[i + 1]
  local ban = redis.call('HGET', KEYS[3], sender) or ''
  if step == 'expire' then
    if ban == '' or has_ended(ban) then ban = store(sender, '') end
  elseif step == 'settle' then
    local ends = field(ban, 'until')
    if ban == given and ends then redis.call('ZADD', due, ends, sender) elseif ban == given then unlist(due, sender) end
  else
    if step == 'put' or not has_ended(given) and field(given, 'since') > (field(ban, 'since') or -1) then
      ban = store(sender, given)
    end
    redis.call('ZADD', due, math.min(now + MEND, field(ban, 'until') or math.huge), sender)
  end
  answers[#answers + 1] = ban
end
return answers
