#!lua flags=allow-oom
-- Look for running processes that know only stored format 1.
-- KEYS: the sweep's record.  ARGV: the topic that all edges listen to, and the one that only newer edges do.
-- Returns how many such edge workers there are; and 0 if there is no such writer, or else the ms until that is known.
--
-- Every writer compares the record's digest of rules with its own each second. An earlier writer overwrites a digest
-- that has MARK, and lease.lua leaves the mark in place. So a mark that lasts shows that no earlier writer runs.
--include lua/clock

local MARK, WATCH = ' 2', 2500
local edges = redis.call('PUBLISH', ARGV[1], '') - redis.call('PUBLISH', ARGV[2], '')
local rules, marked = unpack(redis.call('HMGET', KEYS[1], 'rules', 'marked'))
if rules and string.sub(rules, -#MARK) ~= MARK then
  marked = now
  redis.call('HSET', KEYS[1], 'rules', rules .. MARK, 'marked', marked)
end
return {edges, math.max(0, WATCH - math.abs(now - (marked or 0)))}
