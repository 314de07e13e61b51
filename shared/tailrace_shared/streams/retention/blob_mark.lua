#!lua flags=allow-oom
-- Get or set the mark that this Redis's blobs of one partition carry in their names.
-- The mark is a field of the list itself, so a Redis that loses the list no longer owns the blobs that were on it.
-- KEYS: the partition's list of blobs.  ARGV: the mark to take if there is none yet.
-- Returns the mark.

local mark = string.match(redis.call('HGET', KEYS[1], 'owner') or '', '^mark (%x+) ')
if mark then return mark end
redis.call('HSET', KEYS[1], 'owner', 'mark ' .. ARGV[1] .. ' 0 0 -')
return ARGV[1]
