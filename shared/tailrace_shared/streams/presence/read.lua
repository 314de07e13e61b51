#!lua flags=no-writes
-- The count and the list of some rooms. See state.lua.
-- KEYS: those of state.lua.  ARGV: the epoch that the caller knows, the most members to list, and channels.
-- Returns a count and entries for each of the first channels that fit one answer, or nil if the epoch has ended.

local META, ROOMS, _, LISTS = unpack(KEYS)
local ANSWER_BYTES = 512 * 1024
if redis.call('EXISTS', unpack(KEYS)) < #KEYS or redis.call('HGET', META, 'epoch') ~= ARGV[1] then return false end

local answer, size = {}, 0
for i, packed in ipairs(redis.call('HMGET', ROOMS, unpack(ARGV, 3))) do
  local room, entries = packed and cmsgpack.unpack(packed) or {0, 0, 0, 0}, {}
  if room[2] > 0 then entries = redis.call('ZRANGEBYSCORE', LISTS, room[1], room[1], 'LIMIT', 0, ARGV[2]) end
  for n, entry in ipairs(entries) do entries[n], size = string.sub(entry, 16), size + #entry end
  answer[i] = {room[2] + room[4], entries}
  if size > ANSWER_BYTES then break end
end
return answer
