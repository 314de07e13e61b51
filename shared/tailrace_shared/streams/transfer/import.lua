#!lua
-- Continue channels with entries that already have their IDs.
-- KEYS: for each channel its five keys and its partition's list of blobs.
-- ARGV: the name to store as each channel's server; then for each channel its name, the head that it must have
--   ('0-0' for none), born, keep_for, since, the first ID to keep ('' for none, '0-0' for all), the number of its
--   last message that had store_messages off (or 0), its number of steps, and for each an ID, the ID before it, and a
--   record: 'tombstone' or 'missing' where there is no entry.
-- Returns for each channel 1, 0 if it has another head and was left alone, or a failure's reason.
--include lua/channel

local function put(channel, head, id, prev, record)
  local keys, kind = channel.keys, string.sub(record, 1, 1)
  head.id, head.ms, head.n = prev, split(id)
  if record == 'tombstone' then
    redis.call('ZADD', keys.notes, head.n, id .. ' ' .. prev)
  elseif record ~= 'missing' then
    if kind == 'd' then
      redis.call('UNLINK', keys.stream, keys.notes)
      head.largest = 0
    elseif kind == 'r' then
      local target = string.match(record, '\n(%S+)$')
      local entry = entry_of(redis.call('XRANGE', keys.stream, target, target)[1])
      if entry then
        redis.call('ZADD', keys.notes, entry.n, entry.id .. ' ' .. entry.prev)
        redis.call('XDEL', keys.stream, target)
      end
    end
    if kind == 'd' or kind == 'r' then redis.call('ZADD', keys.notes, head.n, id) end
    local blob, size = blob_of(record)
    if blob then redis.call('HSET', channel.blobs, blob, id .. ' ' .. channel.name) end
    head.n = head.n - 1
    assert(add(keys, head, record, size))
  end
  head.id = id
end

-- Trim what the source has trimmed: the export cannot show whether it was retracted or erased first.
local function keep_from(keys, first)
  if first == '' then return redis.call('UNLINK', keys.stream, keys.notes) end
  if redis.call('XTRIM', keys.stream, 'MINID', first) == 0 then return end
  redis.call('ZREMRANGEBYSCORE', keys.notes, '-inf', before_tombstones(keys, select(2, split(first)) - 1, 0))
end

local function continue(channel)
  local at = channel.at
  local head = load_head(channel.keys) or {id = '0-0', total = 0, largest = 1, keep_for = 0}
  if head.id ~= ARGV[at + 1] then return 0 end
  head.born, head.since, head.server = tonumber(ARGV[at + 2]), tonumber(ARGV[at + 4]), ARGV[1]
  if ARGV[at + 6] ~= '0' then head.unstored = tonumber(ARGV[at + 6]) end
  for i = at + 8, channel.to, 3 do put(channel, head, ARGV[i], ARGV[i + 1], ARGV[i + 2]) end
  keep_from(channel.keys, ARGV[at + 5])
  save_head(channel.keys, head, tonumber(ARGV[at + 3]))
  return 1
end

local channels, bells, at = {}, {}, 2
for key = 1, #KEYS, 6 do
  local channel = {name = ARGV[at], keys = channel_keys(key), blobs = KEYS[key + 5], at = at, to = at + 7 + 3 * ARGV[at + 7]}
  bells[channel.keys.bell] = bells[channel.keys.bell] or {}
  table.insert(bells[channel.keys.bell], channel.name)
  channels[#channels + 1], at = channel, channel.to + 1
end
for bell, names in pairs(bells) do ring(bell, table.concat(names, '\n')) end

local answers = {}
for i, channel in ipairs(channels) do
  local done, answer = pcall(continue, channel)
  answers[i] = done and answer or reason_of(answer)
end
return answers
