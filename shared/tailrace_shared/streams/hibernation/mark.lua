#!lua flags=allow-oom
-- Record that channels have a subscriber. One that has no stream cannot go to sleep, and needs no mark.
-- KEYS: for each channel its stream and its mark.  ARGV: for each the ms for which to keep the mark.
--include lua/clock

for i = 1, #ARGV do
  if redis.call('EXISTS', KEYS[2 * i - 1]) == 1 then redis.call('SET', KEYS[2 * i], now, 'PX', ARGV[i]) end
end
return 1
