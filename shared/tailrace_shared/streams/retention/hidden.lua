#!lua flags=allow-oom
-- Record what a sweep has found hidden. A script, so that a full Redis takes it too.
-- KEYS: the sweep's record.  ARGV: the counts as JSON.
if (redis.call('HGET', KEYS[1], 'hidden') or '[]') ~= ARGV[1] then redis.call('HSET', KEYS[1], 'hidden', ARGV[1]) end
return 1
