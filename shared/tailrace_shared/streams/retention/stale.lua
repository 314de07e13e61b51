#!lua flags=allow-oom
-- Note with a `!` that the store has been told of retired objects that are stale.
-- KEYS: a partition's list of retired objects.  ARGV: their names.

for _, object in ipairs(ARGV) do
  local listed = redis.call('HGET', KEYS[1], object)
  if listed then redis.call('HSET', KEYS[1], object, (string.gsub(listed, '^(%d+) ', '%1! '))) end
end
return 1
