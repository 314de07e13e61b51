#!lua flags=allow-oom
-- Replace a channel's messages and their edits by tombstones, and append the entries that tell subscribers.
-- KEYS: the channel's five; then those that edits.lua and the firehose touch.
-- ARGV: this Redis's name, the channel's name, its retention; each message's ID and its retraction's record; the
--   channel's firehose's key or ''.
-- Returns how many of the messages are retracted, now or already; or -1 if the channel has to be woken first.
--include lua/channel
--include lua/edits
--include lua/retention
--include lua/firehose

local keys, retention = channel_keys(1), retention_of(ARGV[3])
local head = load_head(keys, true)
if not head then return 0 end
if head.asleep then
  for i = 4, #ARGV - 1, 2 do
    local ms, n = split(ARGV[i])
    -- After an eviction of the state, `born` may be later than a trimmed message whose edit remains.
    if (ms >= head.born or head.edit) and ms <= head.ms and n <= head.n then return -1 end
  end
  return 0
end
local keep_for = binding(head, retention) and retention.keep_for or 0

local due, count = {}, 0
for i = 4, #ARGV - 1, 2 do
  local target = ARGV[i]
  local _, n = split(target)
  local note = redis.call('ZRANGEBYSCORE', keys.notes, n, n)[1]
  if note then
    if string.sub(note, 1, #target + 1) == target .. ' ' then count = count + 1 end
  elseif entry_of(raw_entry(keys, target)) or edit_of(keys, target) then
    due[#due + 1], count = i, count + 1
  end
end
if #due == 0 then
  if count > 0 then save_head(keys, head, keep_for) end -- a write, so that WAIT has something to wait for
  return count
end

local first, rule = first_entry(keys, '-'), retention and retention[1]
local fitting = rule and oldest_where(keys, head, first, function(each) return fits(keys, head, rule, each) end)
if fitting and fitting ~= first then head.floor, head.floor_limits = fitting.n, rule.limits end

local firehose = ARGV[#ARGV] ~= '' and firehose_of(ARGV[#ARGV], ARGV[1])
ring(keys.bell, ARGV[2])
advance(head, ARGV[1], redis.call('HGET', keys.meta, 'primary'))
local total = head.total
for _, i in ipairs(due) do
  local id = assert(add(keys, head, ARGV[i + 1]))
  redis.call('ZADD', keys.notes, head.n, id)
end
if firehose then
  refer(firehose, ARGV[2], head.id, #due, head.total - total)
  write_references()
end
for _, i in ipairs(due) do remove(keys, ARGV[i]) end
save_head(keys, head, keep_for)
list_for_purge(keys, head, ARGV[2])
return count
