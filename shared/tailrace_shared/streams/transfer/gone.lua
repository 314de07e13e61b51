#!lua flags=no-writes
-- Find out which entries have left their streams.
-- KEYS: for each a channel's state and its stream.  ARGV: an ID for each.
-- Returns for each 1 if the stream is certain to lack that entry, the state's field if the channel is asleep, or else 0.

local answers = {}
for i, id in ipairs(ARGV) do
  local found = redis.pcall('XRANGE', KEYS[2 * i], id, id)
  local state = not (found.err or found[1]) and (redis.pcall('GET', KEYS[2 * i - 1]) or '')
  answers[i] = type(state) == 'string' and (string.match(state, ' z(%S+)$') or 1) or 0
end
return answers
