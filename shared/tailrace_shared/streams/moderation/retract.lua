#!lua flags=allow-oom
-- Replace a message and its edit by tombstones, and append the entry that tells subscribers.
-- KEYS: the channel's five; then those that edits.lua and the firehose touch.
-- ARGV: this Redis's name, the channel's name, its retention, the message's ID, the record, its firehose's key or ''.
-- Returns 1 if the message is retracted, now or already, and 0 if there is no such message.
--include lua/channel
--include lua/edits
--include lua/retention
--include lua/firehose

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
if not (entry_of(raw_entry(keys, target)) or edit_of(keys, target)) then return 0 end

local first, rule = first_entry(keys, '-'), retention and retention[1]
local fitting = rule and oldest_where(keys, head, first, function(each) return fits(keys, head, rule, each) end)
if fitting and fitting ~= first then head.floor, head.floor_limits = fitting.n, rule.limits end

local firehose = ARGV[6] ~= '' and firehose_of(ARGV[6], ARGV[1])
ring(keys.bell, ARGV[2])
local id = assert(add(keys, advance(head, ARGV[1], redis.call('HGET', keys.meta, 'primary')), ARGV[5]))
if firehose then
  refer(firehose, ARGV[2], id, 1, #ARGV[5])
  write_references()
end
redis.call('ZADD', keys.notes, head.n, id)
remove(keys, target)
save_head(keys, head, keep_for)
list_for_purge(keys, head, ARGV[2])
return 1
