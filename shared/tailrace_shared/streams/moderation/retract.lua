#!lua flags=allow-oom
-- Replace a message by a tombstone, and append the entry that tells subscribers.
-- KEYS: the channel's five, its partition's list of channels to purge.
-- ARGV: this Redis's name, the channel's name, its retention, the message's ID, the record.
-- Returns 1 if the message is retracted, now or already, and 0 if there is no such message.
--include lua/channel
--include lua/retention

local PURGE_DELAY, MOST_DELAY = 10, 3600000 -- ms for each entry, and in all: one copy then serves many retractions

local keys, retention, target = channel_keys(1), retention_of(ARGV[3]), ARGV[4]
local head = load_head(keys)
if not head then return 0 end
local keep_for = binding(head, retention) and retention.keep_for or 0

local _, n = split(target)
local note = redis.call('ZRANGEBYSCORE', keys.notes, n, n)[1]
if note then
  if string.sub(note, 1, #target + 1) ~= target .. ' ' then return 0 end
  save_head(keys, head, keep_for) -- a write, so that WAIT has something to wait for
  return 1
end
local entry = entry_of(redis.call('XRANGE', keys.stream, target, target)[1])
if not entry then return 0 end

local first, rule = first_entry(keys, '-'), retention and retention[1]
local fitting = rule and oldest_where(keys, head, first, function(each) return fits(keys, head, rule, each) end)
if fitting and fitting ~= first then head.floor, head.floor_limits = fitting.n, rule.limits end

ring(keys.bell, ARGV[2])
local id = assert(add(keys, advance(head, ARGV[1], redis.call('HGET', keys.meta, 'primary')), ARGV[5]))
redis.call('ZADD', keys.notes, entry.n, entry.id .. ' ' .. entry.prev, head.n, id)
redis.call('XDEL', keys.stream, target)
save_head(keys, head, keep_for)
if not redis.pcall('HGET', KEYS[6], ARGV[2]) then
  redis.call('HSET', KEYS[6], ARGV[2], now + math.min(MOST_DELAY, PURGE_DELAY * (head.n - first.n)))
end
return 1
