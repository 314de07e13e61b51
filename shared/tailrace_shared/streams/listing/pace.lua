#!lua flags=allow-oom
-- Pace the listings of all writers together. Each step pushes back the time at which the next may begin.
-- KEYS: that time, in microseconds.  ARGV: the microseconds that the caller's last step took, and those to rest for it.
-- Returns the microseconds to wait.
--include lua/clock

local LONGEST = 10 * 10 ^ 6 -- a time further off is from a clock that has been set back
local time, work, rest = clock[1] * 10 ^ 6 + clock[2], tonumber(ARGV[1]), tonumber(ARGV[2])
local due = tonumber(redis.call('GET', KEYS[1])) or 0
if due < time - work or due > time + LONGEST then due = time - work end
due = due + work + rest
redis.call('SET', KEYS[1], string.format('%d', due), 'PX', '10000')
return due - time
