#!lua flags=no-writes
-- Find out which entries have left their streams.
-- KEYS: streams.  ARGV: an ID for each.
-- Returns for each stream 1 if it is certain to lack that entry, or else 0.

local answers = {}
for i, stream in ipairs(KEYS) do
  local found = redis.pcall('XRANGE', stream, ARGV[i], ARGV[i])
  answers[i] = (found.err or found[1]) and 0 or 1
end
return answers
