#!lua flags=allow-oom
-- List objects as retired before they are written, so that they are deleted unless commit.lua follows.
-- KEYS: a partition's record, and its list of retired objects.  ARGV: for each object its name and its channel.
-- Returns the time.
--include lua/channel
--include lua/asleep

for i = 1, #ARGV, 2 do retire({meta = KEYS[1]}, ARGV[i + 1], ARGV[i]) end
return now
