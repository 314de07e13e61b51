#!lua flags=allow-oom
-- Delete a channel's entries. The head stays, and one entry tells subscribers.
-- KEYS: the channel's five.  ARGV: this Redis's name, the channel's name, the record, the rule.
--include channel

local keys, rule = channel_keys(1), rule_at(4)
local head = load_head(keys)
if not head then return 1 end

-- Erased already, perhaps by this very call before its answer was lost: subscribers are told once.
local last = redis.pcall('XRANGE', keys.stream, head.id, head.id)[1]
if last and last[2][6] == ARGV[3] then
  save_head(keys, head, rule.keep_for) -- a write, so that WAIT has something to wait for
  return 1
end

ring(keys.bell, ARGV[2])
redis.call('UNLINK', keys.stream, keys.notes)
head.largest = 0
local id = assert(add(keys, advance(head, ARGV[1]), ARGV[3]))
redis.call('ZADD', keys.notes, head.n, id)
save_head(keys, head, rule.keep_for)
return 1
