#!lua flags=no-writes
-- Read bans that have not ended, newest first.
-- KEYS: the bans' order, partition 0's bans.  ARGV: the score to read after, how many to look at.
-- Returns the score to go on after ('' at the end), and the bans.
--include lua/clock

local count, bans = tonumber(ARGV[2]), {}
local listed = redis.call('ZRANGEBYSCORE', KEYS[1], '(' .. ARGV[1], -1, 'WITHSCORES', 'LIMIT', 0, count + 1)
for i = 1, math.min(#listed, 2 * count), 2 do
  local ban = redis.call('HGET', KEYS[2], listed[i])
  if ban and now < (tonumber(cjson.decode(ban)['until']) or math.huge) then bans[#bans + 1] = ban end
end
return {#listed > 2 * count and listed[2 * count] or '', bans}
