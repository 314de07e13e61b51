#!lua
-- One step of copying a channel's stream. XDEL only flags an entry: its bytes stay in memory and in snapshots for as
-- long as their stream node does, and an edited message's entry holds its first body. The last step puts the copy,
-- which lacks both, in the stream's place.
-- KEYS: the channel's five, its stream's copy.  ARGV: the most entries and bytes for a step.
-- Returns about how many entries are still to copy, or 0 if there is nothing more to do.
--include lua/channel
--include lua/edits
--include lua/holes

local COPY_KEPT = 60000 -- after a step, in case its writer dies
local keys, copy = channel_keys(1), KEYS[6]
local stream = keys.stream
local entries, bytes = tonumber(ARGV[1]), tonumber(ARGV[2])

local first = needs_purge(keys) and redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
if not first then
  redis.call('UNLINK', copy)
  redis.call('ZREMRANGEBYSCORE', keys.notes, PURGING, UNPURGED)
  return 0
end

redis.call('XTRIM', copy, 'MINID', first[1]) -- what the stream has lost meanwhile
local last = redis.call('XREVRANGE', copy, '+', '-', 'COUNT', 1)[1]
local edited = redis.call('ZCOUNT', keys.notes, '-inf', UNPURGED) > 0
-- An edit during the copy sets the score back to UNPURGED, so that another purge follows.
if not last then redis.call('ZADD', keys.notes, 'XX', PURGING, 'unpurged') end
local from = last and '(' .. last[1] or '-'
while entries > 0 and bytes > 0 do
  local raw = redis.call('XRANGE', stream, from, '+', 'COUNT', 1)[1]
  if not raw then
    -- The clock may have ticked since `now`, so the state gives the exact time, unless Redis has evicted it.
    local left = redis.call('PTTL', stream)
    local head = left >= 0 and load_head(keys)
    local expiry = head and head.keep_for > 0 and head.ms + head.keep_for or now + left
    redis.call('RENAME', copy, stream)
    redis.call('ZREMRANGEBYSCORE', keys.notes, PURGING, PURGING)
    if left < 0 then redis.call('PERSIST', stream) else redis.call('PEXPIREAT', stream, expiry) end
    return 0
  end
  local record = raw[2][6] or ''
  if edited and edit_of(keys, raw[1]) then raw[2][6] = emptied(record) end
  redis.call('XADD', copy, raw[1], unpack(raw[2]))
  -- A message may be retracted after it was copied. Its retraction always comes this way later.
  if string.sub(record, 1, 1) == 'r' then redis.call('XDEL', copy, string.match(record, '\n(%S+)$')) end
  from, entries, bytes = '(' .. raw[1], entries - 1, bytes - #record
end
redis.call('PEXPIREAT', copy, now + COPY_KEPT)
local newest = redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1][1]
return math.max(1, string.match(newest, '%d+$') - string.match(from, '%d+$'))
