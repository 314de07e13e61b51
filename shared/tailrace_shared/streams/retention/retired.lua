#!lua flags=allow-oom
-- Decide what becomes of some of a partition's retired objects.
-- KEYS: the list; five for each object's channel.  ARGV: the grace in ms, or '' if nothing may be deleted yet; then each
--   object's name.
-- Returns for each 'delete'; 'stale' if text has been retracted, edited or erased since it was retired; or ''.
--include lua/channel

local list, grace = KEYS[1], tonumber(ARGV[1])

local function judge(keys, object)
  local since, stale, name = string.match(redis.call('HGET', list, object) or '', '^(%d+)(!?) (.*)$')
  if not since then return '' end
  -- The raw state, since even a damaged one must keep its object.
  if string.find(redis.call('GET', keys.head) or '', object, 1, true) then
    redis.call('HDEL', list, object)
    return ''
  end
  if grace and now - since >= grace then
    redis.call('HSET', list, object, '0 ' .. name) -- from now on no sleep and no rebuild can take it
    return 'delete'
  end
  if stale == '!' or since == '0' then return '' end
  local later = first_entry(keys, string.format('%d', since - 1)) -- an ID may be a millisecond behind the clock
  return later and redis.call('ZCOUNT', keys.notes, later.n, '+inf') > 0 and 'stale' or ''
end

local answers = {}
for i = 2, #ARGV do
  local done, answer = pcall(judge, channel_keys(5 * i - 8), ARGV[i])
  answers[i - 1] = done and answer or ''
end
return answers
