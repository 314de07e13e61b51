#!lua flags=no-writes
-- Search channels for one sender's messages, whether or not a rule shows them.
-- KEYS: five for each channel.
-- ARGV: the sender as JSON, the time of the oldest message wanted, 1 to return records; then for each channel where
--   the range to search begins, and its last ID ('' for the head).
-- Returns for each channel that the call reached: a failure's reason, or {where to go on ('' at the end), the last ID,
-- what was found}. That is for each message its entry's ID, its own ID, and its record as readers get it. If the
-- channel is asleep, its state's field follows.
--include lua/channel
--include lua/edits

local entries_left, bytes_left, finds_left = 1000, 2 ^ 20, 100 -- in one call
local sender, oldest, with_records = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1'

-- An edit outlives its message under trimming, and then stands for it. Only its note still names the sender.
local function of_trimmed(keys, id, edit)
  local target = target_of(edit)
  local ms, n = split(target)
  local note = redis.call('ZRANGEBYSCORE', keys.notes, -n, -n)[1]
  if ms < oldest or note ~= table.concat({target, id, sender}, ' ') or raw_entry(keys, target) then return nil end
  return target, BODY_OF_EDIT[string.sub(edit, 1, 1)] .. ',"sender":' .. sender .. ',"edited":"' .. id .. '"'
                 .. string.sub(edit, (string.find(edit, '\n', 1, true)))
end

local function message_of(keys, head, id, record)
  if is_edit(record) then return of_trimmed(keys, id, record) end
  if sender_of(record) == sender then return id, with_records and as_edited(keys, head, id, record) end
end

local function has_time() return entries_left > 0 and bytes_left > 0 and finds_left > 0 end

local function search(keys, from, to)
  local head, found = load_head(keys, true), {}
  entries_left = entries_left - 3
  if not head then return {'', '', found} end
  if to == '' then to = head.id end -- or a busy channel's search would never end
  if head.asleep then
    local has_none = head.ms < oldest or head.keep_for > 0 and head.ms + head.keep_for < now
    return has_none and {'', to, found} or {from, to, found, head.asleep}
  end
  local step = math.max(1, math.min(100, math.floor(2 ^ 20 / head.largest)))
  repeat
    local chunk = redis.call('XRANGE', keys.stream, from, to, 'COUNT', step)
    for _, raw in ipairs(chunk) do
      if not is_ours(raw[2]) then error('a foreign entry, ' .. raw[1]) end
      local id, record = message_of(keys, head, raw[1], raw[2][6])
      entries_left, bytes_left, from = entries_left - 1, bytes_left - #raw[2][6], '(' .. raw[1]
      if id then
        local at = #found
        record = with_records and record or ''
        found[at + 1], found[at + 2], found[at + 3] = raw[1], id, record
        -- A blob ends the call, or the records after it would grow stale while it is fetched.
        finds_left, bytes_left = finds_left - 1, blob_of(record) and 0 or bytes_left - #record
      end
      if raw[1] == to then return {'', to, found} end
      if not has_time() then return {from, to, found} end
    end
  until #chunk < step
  return {'', to, found}
end

local answers = {}
for i = 1, #KEYS / 5 do
  if not has_time() then break end
  local done, answer = pcall(search, channel_keys(5 * i - 4), ARGV[2 + 2 * i], ARGV[3 + 2 * i])
  answers[i] = done and answer or reason_of(answer)
end
return answers
