-- Parts of a read that edits make necessary. Include channel.lua and edits.lua first.

local LONG_RUN = 100 -- tombstones

-- The newest `count` messages from `first` to `last`, or as many as fit `bytes`. An entry's offset says nothing of an
-- edited body's size, so this reads backwards. Returns the entries as `collect` does, the oldest one, the number of
-- messages, and their bytes. A page shows only messages, so the other entries come without their records.
local function collect_back(keys, head, first, last, count, bytes)
  local found, kept, messages, used, to = {}, 0, 0, 0, last.id
  local step = math.max(1, math.min(count + 1, math.floor(2 ^ 20 / head.largest)))
  local function take(raw)
    local entry, record = entry_of(raw), raw[2][6]
    found[#found + 1], to, entry.record = entry, '(' .. entry.id, ''
    if is_edit(record) or string.find(record, '^[rd]') then return true end
    entry.record = as_edited(keys, head, entry.id, record)
    if messages > 0 and used + size_of(entry.record) > bytes then return false end
    kept, messages, used = #found, messages + 1, used + size_of(entry.record)
    return messages < count
  end
  local more = true
  while more do
    local chunk = redis.call('XREVRANGE', keys.stream, to, first.id, 'COUNT', step)
    for _, raw in ipairs(chunk) do more = more and take(raw) end
    more = more and #chunk == step
  end
  local entries = {}
  for i = math.max(kept, 1), 1, -1 do
    local at = #entries
    entries[at + 1], entries[at + 2], entries[at + 3] = found[i].id, found[i].prev, found[i].record
  end
  return entries, found[math.max(kept, 1)], messages, used
end

-- The notes that lead from the number `n` through `entries`. A message that is edited all day leaves a tombstone for
-- each edit, so a long run of them is given as one.
local function notes_through(keys, head, n, entries)
  if not head.edit then return redis.call('ZRANGEBYSCORE', keys.notes, n + 1, (select(2, split(entries[#entries - 2])))) end
  local notes = {}
  for i = 1, #entries, 3 do
    local _, next_n = split(entries[i])
    local run, start, before = next_n - n - 1, nil, nil
    if run > LONG_RUN and redis.call('ZCOUNT', keys.notes, n + 1, next_n - 1) == run then
      start, before = string.match(redis.call('ZRANGEBYSCORE', keys.notes, n + 1, n + 1)[1], '^(%S+) (%S+)$')
    end
    if start and first_entry(keys, start).id == entries[i] then
      notes[#notes + 1] = entries[i + 1] .. ' ' .. before
    elseif run > 0 then
      for _, note in ipairs(redis.call('ZRANGEBYSCORE', keys.notes, n + 1, next_n - 1)) do notes[#notes + 1] = note end
    end
    n = next_n
  end
  return notes
end
