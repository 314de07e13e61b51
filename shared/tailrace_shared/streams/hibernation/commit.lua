#!lua flags=allow-oom
-- Put channels of one partition to sleep, now that their objects are written.
-- KEYS: the partition's lists of retired objects, of purges and of surpluses; then for each channel its five, its copy
--   and its mark.
-- ARGV: the time that enlist.lua gave, and the ms for which that listing holds; then for each channel its name, the
--   ms that it must have been without a mark, what choose.lua gave as its state, first ID and count of notes, and the
--   state's new field.
-- Returns for each 1, 0 if it was left as it is, or a failure's reason.
--include lua/channel
--include hibernation/facts

local retired, listed, objects, names = KEYS[1], ARGV[1], {}, {}

local function commit(keys, copy, mark, name, quiet, was_state, was_first, was_notes, field)
  -- The sweep changes an object's row before it deletes the object. The time limit covers a failover that loses that.
  local object = string.match(field, '^[^,]+')
  if redis.call('HGET', retired, object) ~= listed .. ' ' .. name or now - listed > ARGV[2] + 0 then return 0 end
  local state, first, notes = facts_of(keys)
  if state ~= was_state or first[1] ~= was_first or notes ~= was_notes + 0 then return 0 end
  if quiet ~= '0' and not is_unwatched(mark, quiet + 0) then return 0 end
  redis.call('SET', keys.head, state .. ' z' .. field, 'KEEPTTL')
  redis.call('UNLINK', keys.stream, keys.notes, copy, mark)
  objects[#objects + 1], names[#names + 1] = object, name
  return 1
end

local answers = {}
for i = 0, (#KEYS - 3) / 7 - 1 do
  local key, at = 4 + 7 * i, 3 + 6 * i
  local done, answer = pcall(commit, channel_keys(key), KEYS[key + 5], KEYS[key + 6], unpack(ARGV, at, at + 5))
  answers[i + 1] = done and answer or reason_of(answer)
end
if names[1] then
  redis.call('HDEL', retired, unpack(objects))
  redis.pcall('HDEL', KEYS[2], unpack(names))
  redis.pcall('HDEL', KEYS[3], unpack(names))
end
return answers
