#!lua flags=allow-oom
-- Replace a message by a tombstone, and append the entry that tells subscribers.
-- KEYS: the channel's five.  ARGV: this Redis's name, the channel's name, the message's ID, the record, the rule.
-- Returns 1 if the message is retracted, now or already, and 0 if there is no such message.
--include channel

local keys, rule, target = channel_keys(1), rule_at(5), ARGV[3]
local head = load_head(keys)
if not head then return 0 end

local _, n = split(target)
local note = redis.call('ZRANGEBYSCORE', keys.notes, n, n)[1]
if note then
  if string.sub(note, 1, #target + 1) ~= target .. ' ' then return 0 end
  save_head(keys, head, rule.keep_for) -- a write, so that WAIT has something to wait for
  return 1
end
local entry = entry_of(redis.call('XRANGE', keys.stream, target, target)[1])
if not entry then return 0 end

ring(keys.bell, ARGV[2])
local id = assert(add(keys, advance(head, ARGV[1]), ARGV[4]))
redis.call('ZADD', keys.notes, entry.n, entry.id .. ' ' .. entry.prev, head.n, id)
redis.call('XDEL', keys.stream, target)
save_head(keys, head, rule.keep_for)
return 1
