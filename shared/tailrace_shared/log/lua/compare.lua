#!lua flags=no-writes
-- What an import must know of channels before it adds to them.
-- KEYS: five for each channel.  ARGV: for each an ID.
-- Returns for each a failure's reason, 0 if it has no head, or {head, born, the Redis that wrote it, 1 if that
-- ID is known to be in its chain, the SHA-1 of the last record or '' if that is gone or refers to a blob}.
--include channel

local function holds(keys, id)
  local _, n = split(id)
  local note = redis.call('ZRANGEBYSCORE', keys.notes, n, n)[1]
  if note then return string.match(note, '^%S+') == id end
  local entry = first_entry(keys, id)
  if entry and (entry.id == id or entry.prev == id) then return true end
  return string.match(redis.call('ZRANGEBYSCORE', keys.notes, n + 1, n + 1)[1] or '', ' (%S+)$') == id
end

local function compare(keys, id)
  local head = load_head(keys)
  if not head then return 0 end
  local last = redis.call('XRANGE', keys.stream, head.id, head.id)[1]
  local digest = last and not blob_of(last[2][6]) and redis.sha1hex(last[2][6]) or ''
  return {head.id, head.born, head.server, holds(keys, id) and 1 or 0, digest}
end

local answers = {}
for i, id in ipairs(ARGV) do
  local done, answer = pcall(compare, channel_keys(5 * i - 4), id)
  answers[i] = done and answer or reason_of(answer)
end
return answers
