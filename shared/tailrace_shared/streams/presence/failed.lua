#!lua flags=allow-oom
-- Record why a webhook's request about rooms has failed. told.lua forgets that.
-- KEYS: the job's record, with its lease.  ARGV: the writer's name, and the cause.
if redis.call('HGET', KEYS[1], 'holder') == ARGV[1] then redis.call('HSET', KEYS[1], 'error', ARGV[2]) end
return 1
