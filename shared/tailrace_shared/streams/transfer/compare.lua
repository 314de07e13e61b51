#!lua flags=no-writes
-- What an import must know of channels before it adds to them.
-- KEYS: five for each channel.  ARGV: for each channel, an entry's number.
-- Returns for each channel a failure's reason, 0 if it does not exist, or {head, born, server, id, digest}:
--   server  the Redis that last appended to it
--   id      the ID with the given number; '' if that is unknown, or not before the head
--   digest  the SHA-1 of its last record; '' if that is gone, or refers to a blob
-- For a sleeping channel the last two are '', and its state's field follows.
--include lua/channel

-- The ID numbered n, or '' if no entry or note tells it.
local function id_numbered(keys, head, n)
  local note = redis.call('ZRANGEBYSCORE', keys.notes, n, n)[1]
  if note then return string.match(note, '^[%d-]+') end
  local entry = oldest_where(keys, head, first_entry(keys, '-'), function(each) return each.n >= n end)
  if entry and entry.n == n then return entry.id end
  if entry and entry.n == n + 1 then return entry.prev end
  return string.match(redis.call('ZRANGEBYSCORE', keys.notes, n + 1, n + 1)[1] or '', ' (%S+)$') or ''
end

local function compare(keys, n)
  local head = load_head(keys, true)
  if not head then return 0 end
  if head.asleep then return {head.id, head.born, head.server, '', '', head.asleep} end
  local last = redis.call('XRANGE', keys.stream, head.id, head.id)[1]
  local record = last and (is_erasure(last[2][6]) and ERASURE or last[2][6]) -- an export has no erasure's text
  local digest = record and not blob_of(record) and redis.sha1hex(record) or ''
  return {head.id, head.born, head.server, n < head.n and id_numbered(keys, head, n) or '', digest}
end

local answers = {}
for i, n in ipairs(ARGV) do
  local done, answer = pcall(compare, channel_keys(5 * i - 4), tonumber(n))
  answers[i] = done and answer or reason_of(answer)
end
return answers
