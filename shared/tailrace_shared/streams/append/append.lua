#!lua
-- Dedupe, ring, append, trim and set expiry, for any number of messages on any number of channels.
-- KEYS: the caller's call record; then for each channel its five keys, its partition's list of channels with a surplus
--   if it has a retention, its list of blobs if any record refers to one, and a key for each keyed message.
--   Last come the keys that edits.lua, bars.lua and the firehose touch.
-- ARGV: the call's number, this Redis's name, the newest known format, 1 if there is room for no record; then for each
--   channel its name, its retention, dedupe_for ('' if no message has a key), 1 if the list of blobs is given plus 2 for
--   the firehose, how many of its messages come up to the last that has store_messages off ('' if the channel is not to
--   be counted), its topic (or '' for every channel, to send no notices), its number of messages,
--   their records ('' where there is no room) and, if any has a key, their digests ('' for none).
--   If any message is a client's, the fourth argument goes on with the lines that `bar_posts` takes.
-- Returns a line for each message: its ID, =ID for a repeat, ? for a reused key, # if there is no room, or !reason.
--   For an edit of a message that is not shown, the reason is `gone`; for a post that is barred, see bars.lua.
--   It is `asleep` for a message that could be stored once its channel has woken.
-- Then comes a line for each channel that is counted: how many messages a new subscriber can get.
-- Returns nil, having done nothing, if a partition has to be opened first.
-- Redis defines a script's functions anew at each call, so the files that few calls need are included where they do.
--include lua/channel
--include lua/retention
--include append/notices

local CALL_KEPT = '120000'
local full = ARGV[4] ~= '0' and string.sub(ARGV[4], 1, 1) == '1'
local number, server = ARGV[1] + 0, ARGV[2]

-- A caller has one call out at a time. A repeated call gets the first answer, and an older call is refused.
-- A damaged call record is overwritten, or it would stall every channel.
local recorded = redis.pcall('GET', KEYS[1])
local last_number, last_answer = string.match(type(recorded) == 'string' and recorded or '', '^(%d+) (.*)$')
if last_number then
  last_number = last_number + 0
  if last_number > number then return redis.error_reply('ERR a later call has overtaken this one') end
  if last_number == number then
    redis.call('SET', KEYS[1], recorded, 'PX', CALL_KEPT) -- a write, so that WAIT has something to wait for
    return last_answer
  end
end

-- A channel's table also serves as its `keys`, and has all its fields from the start, as growing it is slow.
local channels, partitions, key, at, last_at, referring = {}, {}, 2, 5, #ARGV, false
while at <= last_at do
  local name, meta, bell, uses, unstored = ARGV[at], KEYS[key], KEYS[key + 1], ARGV[at + 3], ARGV[at + 4]
  local partition = partitions[bell]
  if partition then
    partition[#partition + 1] = name
  else
    local fields = redis.pcall('HMGET', meta, 'version', 'primary', 'since', 'evicting')
    if not (fields.err or fields[1]) then return nil end
    local failure = fields.err or not is_known_format(fields[1], ARGV[3]) and 'unknown version in ' .. meta
    partition = {name, failure = failure, primary = fields[2], since = not fields[4] and fields[3], ring = false}
    partitions[bell] = partition
  end
  local channel = {meta = meta, head = KEYS[key + 2], stream = KEYS[key + 3], notes = KEYS[key + 4],
                   name = name, partition = partition, key = key + 5, retention = retention_of(ARGV[at + 1]),
                   dedupe_for = ARGV[at + 2], referred = uses == '2' or uses == '3', from = at + 7, count = ARGV[at + 6] + 0,
                   surplus = false, state = false, prev = false}
  if unstored ~= '' then channel.unstored = unstored + 0 end
  if channel.retention then channel.surplus, channel.key = KEYS[channel.key], channel.key + 1 end
  if uses == '1' or uses == '3' then channel.blobs, channel.key = KEYS[channel.key], channel.key + 1 end
  channels[#channels + 1], key, at = channel, channel.key, channel.from + channel.count
  referring = referring or channel.referred
  if channel.dedupe_for ~= '' then
    for i = at, at + channel.count - 1 do
      if ARGV[i] ~= '' then key = key + 1 end
    end
    at = at + channel.count
  end
end

local bars
if #ARGV[4] > 1 then
  --include append/bars
  bars = bar_posts(channels, ARGV[4])
end

local open_firehose, refer_to, close_firehose
if referring then
  --include lua/firehose
  open_firehose, refer_to, close_firehose = firehose_of, refer, write_references
end

-- Errors roll nothing back, so ring first: a ring without a message is harmless, and the reverse is not.
local with_notices = ARGV[10] ~= ''
for bell, partition in pairs(full and {} or partitions) do
  local rung, id = pcall(ring, bell, partition[2] and table.concat(partition, '\n') or partition[1], with_notices)
  if rung then partition.ring = id else partition.failure = reason_of(id) end
end

local answers, answered = {}, 0

-- A blob is listed before its entry is added, because the sweep takes an unlisted blob for an orphan.
local function store(channel, head, record)
  if not channel.blobs then return add(channel, head, record) end
  local blob, size = blob_of(record)
  local listed = blob and redis.pcall('HSET', channel.blobs, blob, string.format('%d-%d %s', head.ms, head.n + 1, channel.name))
  if type(listed) == 'table' then return nil, listed.err end
  return add(channel, head, record, size)
end

local function append(channel, head, record)
  if head.asleep then return nil, 'asleep' end
  if not is_edit(record) then return store(channel, head, record) end
  --include lua/edits
  local keys, target = channel, target_of(record)
  local entry = entry_of(raw_entry(keys, target))
  local is_message = entry and messages_between(keys, entry.n, entry.n) == 1
  if not (is_message and is_shown(keys, head, channel.retention, entry)) then return nil, 'gone' end
  local id, failure = store(channel, head, record)
  if id then supersede(keys, head, channel.name, target) end
  return id, failure
end

local function append_keyed(channel, head, record, digest)
  local key = KEYS[channel.key]
  channel.key = channel.key + 1
  local seen = redis.pcall('GET', key)
  if type(seen) == 'string' then
    local id, first_digest = string.match(seen, '^(%S+) (.*)$')
    return first_digest == digest and '=' .. id or '?'
  end
  if record == '' then return '#' end
  local id, failure = append(channel, head, record)
  if id then redis.call('SET', key, id .. ' ' .. digest, 'PX', channel.dedupe_for) end
  return id, failure
end

-- A faster `add` for ARGV[from] to ARGV[to]. It must follow a successful `add`, because Redis numbers these entries.
-- Returns the index of the first record that was not stored.
local function add_more(stream, head, from, to)
  local try, format, next_id = redis.pcall, string.format, string.format('%d-*', head.ms)
  local last, total, largest, at = head.id, head.total, head.largest, from
  while at <= to do
    local record = ARGV[at]
    if record == '' or is_edit(record) then break end
    local id = try('XADD', stream, next_id, 'p', last, 'o', format('%d', total), 'r', record)
    if type(id) == 'table' then break end
    answers[answered + 1], answered = id, answered + 1
    last, total, at = id, total + #record, at + 1
    if #record > largest then largest = #record end
  end
  head.id, head.n, head.total, head.largest = last, head.n + at - from, total, largest
  return at
end

local firehose, marked, marked_n, marked_total -- a head, and what it was, so that even a failure refers to what it stored

local function append_all(channel)
  local head = advance(load_head(channel, true), server, channel.partition.primary)
  local before, keyed = head.n, channel.dedupe_for ~= ''
  if with_notices then channel.prev = head.id end
  if channel.referred then
    firehose = firehose or open_firehose(string.match(KEYS[1], '^(.*:)c:%x+$') .. 'firehose', server) -- the group's
    marked, marked_n, marked_total = head, before, head.total
  end
  local i, to = channel.from, channel.from + channel.count - 1
  while i <= to do
    local answer, failure
    if keyed and ARGV[i + channel.count] ~= '' then
      answer, failure = append_keyed(channel, head, ARGV[i], ARGV[i + channel.count])
    elseif ARGV[i] == '' then
      answer = '#'
    else
      answer, failure = append(channel, head, ARGV[i])
    end
    if answer == '#' and bars then answer = bars[answered + 1] or answer end
    answers[answered + 1], answered = answer or '!' .. failure, answered + 1
    i = i + 1
    if i <= to and head.n > before and not keyed and not channel.blobs then
      i = add_more(channel.stream, head, i, to)
    end
  end
  if head.n > before then
    if (channel.unstored or 0) > 0 then head.unstored = math.min(head.n, before + channel.unstored) end
    local retention = binding(head, channel.retention)
    save_head(channel, head, retention and retention.keep_for or 0)
    if retention and select(2, trim(channel, head, retention)) then redis.call('HSET', channel.surplus, channel.name, 0) end
  end
  channel.state = head
end

for number = 1, #channels do
  local channel = channels[number]
  local owed, partition = answered + channel.count, channel.partition
  local failure = partition.failure
  if not failure then failure = select(2, pcall(append_all, channel)) end
  for i = answered + 1, owed do answers[i] = '!' .. reason_of(failure) end
  answered = owed
  if marked and marked.n > marked_n then
    refer_to(firehose, channel.name, marked.id, marked.n - marked_n, marked.total - marked_total)
  end
  marked = nil
  if with_notices and partition.ring then
    local record = channel.count == 1 and ARGV[channel.from]
    send_notice(ARGV[channel.from - 2], channel.name, partition, channel.state, channel.prev, record)
  end
end
if referring then close_firehose() end

for number = 1, #channels do
  local channel = channels[number]
  if channel.unstored then
    local done, count = pcall(count_stored, channel, channel.state, channel.retention)
    answers[#answers + 1] = string.format('%d', done and count or 0)
  end
end

local answer = answers[2] and table.concat(answers, '\n') or answers[1]
redis.call('SET', KEYS[1], ARGV[1] .. ' ' .. answer, 'PX', CALL_KEPT)
return answer
