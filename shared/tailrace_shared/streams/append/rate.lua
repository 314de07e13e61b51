#!lua flags=allow-oom
-- Count one post against a rate. The key holds the time at which the author's allowance will be whole again.
-- Clients' retractions are counted here too, and they go on when Redis is full.
-- KEYS: the author's counter.  ARGV: posts allowed, in how many milliseconds; 1, or -1 to give a post back.
-- Returns 0, or the milliseconds to wait.
--include lua/clock

local now = now + clock[2] % 1000 / 1000 -- with the fraction, as a post may be worth less than a millisecond
local period = tonumber(ARGV[2])
local whole = math.min(math.max(tonumber(redis.call('GET', KEYS[1])) or 0, now), now + period) + ARGV[3] * period / ARGV[1]
local wait = math.floor(whole - period - now)
if wait > 0 then return wait end
redis.call('SET', KEYS[1], string.format('%.3f', whole), 'PX', math.max(1, math.ceil(whole - now)))
return 0
