#!lua flags=no-writes
-- Read a page of each of several channels without the entries that are past its keep_for.
-- KEYS: five for each channel.  ARGV: the bytes allowed for the call; then for each the ID to read after.
-- Returns for each channel, until the bytes are used up: a failure's reason, 0 if it does not exist, or
-- {head, born, keep_for, since, first, more, entries, notes, unstored}; entries are ID, prev, record.
-- A sleeping channel's has no entries, and goes on with its state's field and the time before which they have expired.
--include lua/channel
--include lua/edits
--include lua/vouch
--include lua/asleep

local PAGE_ENTRIES, PAGE_NOTES = 1000, 10000
local left = tonumber(ARGV[1])

-- A message has its newest body. An edit has its message's sender, which only a note tells once that is trimmed.
local function exported(keys, head, id, record)
  if not head.edit or string.find(record, '^[rd]') then return record end
  record = as_edited(keys, head, id, record)
  if not is_edit(record) then return record end
  local n, labels = select(2, split(target_of(record))), labels_of(record)
  local sender = string.match(redis.call('ZRANGEBYSCORE', keys.notes, -n, -n)[1] or '', '^%S+ %S+ (".*)$')
  if not sender then return record end
  return string.sub(record, 1, #labels + 1) .. ',"sender":' .. sender .. string.sub(record, #labels + 2)
end

-- The notes after the number `n`, up to `last`. Each edit may leave a tombstone, so they alone can fill a page,
-- and `entries` is then cut to end with them. Returns the notes, and whether they filled the page.
local function notes_between(keys, n, first, last, entries)
  if n < first.n - 1 and messages_between(keys, n + 1, first.n - 1) > 0 then n = before_tombstones(keys, first.n - 1, n) end
  local notes = redis.call('ZRANGEBYSCORE', keys.notes, n + 1, last.n, 'LIMIT', 0, PAGE_NOTES)
  left = left - 40 * #notes
  if #notes < PAGE_NOTES then return notes, false end
  local reached = tonumber(string.match(notes[#notes], '^%d+-(%d+)'))
  while #entries > 0 and select(2, split(entries[#entries - 2])) > reached do
    for _ = 1, 3 do entries[#entries] = nil end
  end
  return notes, reached < last.n
end

local function read_page(keys, after)
  local head = load_head(keys, true)
  if not head then return 0 end
  local keep_for = math.max(0, head.keep_for)
  local first = first_entry(keys, cutoff_of(keep_for))
  local entries, notes, more = {}, {}, 0
  if first then
    local _, n = split(after)
    local from, last = n < first.n and first.id or '(' .. after, nil
    local step = math.max(1, math.min(100, math.floor(2 ^ 20 / head.largest)))
    repeat
      local chunk = redis.call('XRANGE', keys.stream, from, head.id, 'COUNT', step)
      for _, raw in ipairs(chunk) do
        last = entry_of(raw)
        local at, record = #entries, exported(keys, head, raw[1], raw[2][6])
        entries[at + 1], entries[at + 2], entries[at + 3] = last.id, last.prev, record
        from, left = '(' .. last.id, left - #record - 100
      end
      more = #chunk == step and last.id ~= head.id and 1 or 0
    until more == 0 or left <= 0 or #entries >= 3 * PAGE_ENTRIES
    if last and last.n - n > #entries / 3 then
      local cut
      notes, cut = notes_between(keys, n, first, last, entries)
      if cut then more = 1 end
    end
  end
  local since = math.min(vouched_since(keys.meta) or now, head.since or math.huge)
  local page = {head.id, head.born, keep_for, since, first and first.id or '', more, entries, notes, head.unstored or 0}
  if head.asleep and head.ms >= cutoff_of(keep_for) + 0 then
    page[10], page[11], left = head.asleep, cutoff_of(keep_for) + 0, left - sleep_of(head).front
  end
  return page
end

local answers = {}
for i = 1, #KEYS / 5 do
  if left <= 0 then break end
  local done, answer = pcall(read_page, channel_keys(5 * i - 4), ARGV[i + 1])
  answers[i] = done and answer or reason_of(answer)
end
return answers
