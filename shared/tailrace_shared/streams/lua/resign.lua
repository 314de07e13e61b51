#!lua flags=allow-oom
-- Give up a job's lease, if this writer holds it.
-- KEYS: the job's record.  ARGV: the writer's name.
if redis.call('HGET', KEYS[1], 'holder') == ARGV[1] then redis.call('HDEL', KEYS[1], 'holder', 'lease') end
return 1
