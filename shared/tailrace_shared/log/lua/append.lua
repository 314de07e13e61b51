#!lua
-- Dedupe, ring, append, trim and set expiry, for any number of messages on any number of channels.
-- KEYS: the caller's call record; then for each channel its five keys, its partition's list of blobs if any
--   record refers to one, and a key for each keyed message.
-- ARGV: the call's number, this Redis's name, the format version, 1 if Redis is full; then for each channel its
--   name, its rule (see rule_at), dedupe_for, 1 if the list of blobs is given, its number of messages, and for
--   each a record and a digest ('' if it has no key).
-- Returns a line for each message: its ID, =ID for a repeat, ? for a reused key, # if there is no room, or !reason.
-- Returns nil, having done nothing, if a partition has to be opened first.
--include channel

local CALL_KEPT = 120000
local full = ARGV[4] == '1'
local number, server = tonumber(ARGV[1]), ARGV[2]

-- A caller has one call out at a time. A repeat gets the first answer, and a straggler is refused.
-- A record that makes no sense is overwritten: it would stall every channel.
local recorded = redis.pcall('GET', KEYS[1])
local last_number, last_answer = string.match(type(recorded) == 'string' and recorded or '', '^(%d+) (.*)$')
if last_number then
  if tonumber(last_number) > number then return redis.error_reply('ERR a later call has overtaken this one') end
  if tonumber(last_number) == number then
    redis.call('SET', KEYS[1], recorded, 'PX', CALL_KEPT) -- a write, so that WAIT has something to wait for
    return last_answer
  end
end

local channels, partitions, key, at = {}, {}, 2, 5
while at <= #ARGV do
  local keys = channel_keys(key)
  local channel = {name = ARGV[at], keys = keys, key = key + 5, rule = rule_at(at + 1), dedupe_for = ARGV[at + 4],
                   from = at + 7, to = at + 5 + 2 * ARGV[at + 6]}
  if ARGV[at + 5] == '1' then channel.blobs, channel.key = KEYS[key + 5], key + 6 end
  if not partitions[keys.bell] then
    local version = redis.pcall('HGET', keys.meta, 'version')
    if not version then return nil end
    local failure = version ~= ARGV[3] and (type(version) == 'table' and version.err or 'unknown version in ' .. keys.meta)
    partitions[keys.bell] = {names = {}, failure = failure}
  end
  table.insert(partitions[keys.bell].names, ARGV[at])
  channels[#channels + 1], key, at = channel, channel.key, channel.to + 2
  for i = channel.from, channel.to, 2 do
    if ARGV[i + 1] ~= '' then key = key + 1 end
  end
end

-- Errors roll nothing back, so ring first: a ring without a message is harmless, and the reverse is not.
for bell, partition in pairs(full and {} or partitions) do
  local rung, failure = pcall(ring, bell, table.concat(partition.names, '\n'))
  if not rung then partition.failure = reason_of(failure) end
end

local answers = {}

-- A blob is listed before its entry is added: one that is not listed is taken for an orphan.
local function append(channel, head, record)
  if not channel.blobs then return add(channel.keys, head, record) end
  local blob, size = blob_of(record)
  local listed = blob and redis.pcall('HSET', channel.blobs, blob, string.format('%d-%d %s', head.ms, head.n + 1, channel.name))
  if type(listed) == 'table' then return nil, listed.err end
  return add(channel.keys, head, record, size)
end

local function append_keyed(channel, head, record, digest)
  local key = KEYS[channel.key]
  channel.key = channel.key + 1
  local seen = redis.pcall('GET', key)
  if type(seen) == 'string' then
    local id, first_digest = string.match(seen, '^(%S+) (.*)$')
    return first_digest == digest and '=' .. id or '?'
  end
  if full then return '#' end
  local id, failure = append(channel, head, record)
  if id then redis.call('SET', key, id .. ' ' .. digest, 'PX', channel.dedupe_for) end
  return id, failure
end

local function append_all(channel)
  local head = advance(load_head(channel.keys), server)
  local before = head.n
  for i = channel.from, channel.to, 2 do
    local answer, failure
    if ARGV[i + 1] == '' then
      if full then answer = '#' else answer, failure = append(channel, head, ARGV[i]) end
    else
      answer, failure = append_keyed(channel, head, ARGV[i], ARGV[i + 1])
    end
    answers[#answers + 1] = answer or '!' .. failure
  end
  if head.n > before then
    save_head(channel.keys, head, channel.rule.keep_for)
    trim(channel.keys, head, channel.rule)
  end
end

for _, channel in ipairs(channels) do
  local owed = #answers + (channel.to - channel.from) / 2 + 1
  local failure = partitions[channel.keys.bell].failure
  if not failure then failure = select(2, pcall(append_all, channel)) end
  while #answers < owed do answers[#answers + 1] = '!' .. reason_of(failure) end
end

local answer = table.concat(answers, '\n')
redis.call('SET', KEYS[1], ARGV[1] .. ' ' .. answer, 'PX', CALL_KEPT)
return answer
