#!lua flags=allow-oom
-- List objects as retired before they are written, so that they are deleted unless commit.lua follows.
-- A channel that has changed is left out, since only a removal after the listing makes an object count as stale.
-- KEYS: a partition's record, and its list of retired objects; then each channel's state.
-- ARGV: for each object its name, its channel, and what choose.lua gave as the state.
-- Returns the time; then for each 1 if it is listed, or 0.
--include lua/channel
--include lua/asleep

local answers = {now}
for i = 1, #KEYS - 2 do
  local object, name, state = unpack(ARGV, 3 * i - 2, 3 * i)
  answers[i + 1] = redis.pcall('GET', KEYS[i + 2]) == state and 1 or 0
  if answers[i + 1] == 1 then retire({meta = KEYS[1]}, name, object) end
end
return answers
