#!lua
-- Continue channels with entries that already have their IDs.
-- KEYS: for each channel its five keys, its partition's list of blobs, and two each for edits.lua and firehose.lua.
-- ARGV: the name to store as each channel's server; then for each channel its name, the head that it must have
--   ('0-0' for none), born, keep_for, since, the first ID to keep ('' for none, '0-0' for all), the number of its
--   last message that had store_messages off (or 0), its firehose or '', its number of steps, and for each an ID, the ID
--   before it, a record ('tombstone' or 'missing' where there is no entry), and for an edit its message's sender as JSON.
-- Returns for each channel 1, 0 if it has another head and was left alone, -1 if it must be woken first, or a failure's reason.
--include lua/channel
--include lua/edits
--include lua/firehose

local function put_entry(channel, head, id, record, sender)
  local keys, kind = channel.keys, string.sub(record, 1, 1)
  if kind == 'd' then
    redis.call('UNLINK', keys.stream, keys.notes, (string.gsub(keys.stream, '}:s:', '}:p:', 1))) -- and a purge's copy
    head.largest, head.edit = 0, nil
  end
  if kind == 'd' or kind == 'r' then redis.call('ZADD', keys.notes, head.n, id) end
  local blob, size = blob_of(record)
  if blob then redis.call('HSET', channel.blobs, blob, id .. ' ' .. channel.name) end
  head.n = head.n - 1
  assert(add(keys, head, record, size))
  if channel.firehose then refer(channel.firehose, channel.name, id, 1, #record + (size or 0)) end
  if is_edit(record) then
    supersede(keys, head, channel.name, target_of(record), sender)
  elseif kind == 'r' and remove(keys, string.match(record, '\n(%S+)$')) then
    list_for_purge(keys, head, channel.name)
  end
end

local function put(channel, head, id, prev, record, sender)
  head.id, head.ms, head.n = prev, split(id)
  local target = is_edit(record) and select(2, split(target_of(record)))
  -- No export edits what is retracted or is no message, but a file that was changed may.
  if record == 'tombstone' or target and messages_between(channel.keys, target, target) == 0 then
    redis.call('ZADD', channel.keys.notes, head.n, id .. ' ' .. prev)
  elseif record ~= 'missing' then
    put_entry(channel, head, id, record, sender)
  end
  head.id = id
end

-- Trim what the source has trimmed: the export cannot show whether it was retracted or erased first.
local function keep_from(keys, head, first)
  if first == '' then return redis.call('UNLINK', keys.stream, keys.notes) end
  local forgotten = before_tombstones(keys, select(2, split(first)) - 1, 0)
  if redis.call('XTRIM', keys.stream, 'MINID', first) > 0 then forget_notes(keys, head, forgotten) end
end

local function continue(channel)
  local at = channel.at
  local head = load_head(channel.keys, true) or {id = '0-0', total = 0, largest = 1, keep_for = 0}
  if head.id ~= ARGV[at + 1] then return 0 end
  if head.asleep then return -1 end
  head.born, head.since, head.server = tonumber(ARGV[at + 2]), tonumber(ARGV[at + 4]), ARGV[1]
  if ARGV[at + 6] ~= '0' then head.unstored = tonumber(ARGV[at + 6]) end
  channel.firehose = ARGV[at + 7] ~= '' and firehose_of(ARGV[at + 7])
  for i = at + 9, channel.to, 4 do put(channel, head, unpack(ARGV, i, i + 3)) end
  keep_from(channel.keys, head, ARGV[at + 5])
  save_head(channel.keys, head, tonumber(ARGV[at + 3]))
  return 1
end

local channels, bells, at = {}, {}, 2
for key = 1, #KEYS, 10 do
  local channel = {name = ARGV[at], keys = channel_keys(key), blobs = KEYS[key + 5], at = at, to = at + 8 + 4 * ARGV[at + 8]}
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
write_references()
return answers
