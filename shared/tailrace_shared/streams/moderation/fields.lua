#!lua flags=allow-oom
-- Set or delete fields of a hash.
-- KEYS: the hash.  ARGV: for each field its name, the value that it must have ('' for none, '*' for any), and its new
--   value ('' to delete it).

for i = 1, #ARGV, 3 do
  local name, expected, value = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  if expected == '*' or (redis.call('HGET', KEYS[1], name) or '') == expected then
    redis.call('HSET', KEYS[1], name, value) -- even before a deletion, so that WAIT has something to wait for
    if value == '' then redis.call('HDEL', KEYS[1], name) end
  end
end
