#!lua flags=allow-oom
-- Move blobs between a partition's two lists. One that is on neither would be taken for an orphan.
-- KEYS: the list that they leave, and the other.  ARGV: each blob's name, and its new value.

for i = 1, #ARGV, 2 do
  if redis.call('HGET', KEYS[1], ARGV[i]) then
    redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1])
    redis.call('HDEL', KEYS[1], ARGV[i])
  end
end
return 1
