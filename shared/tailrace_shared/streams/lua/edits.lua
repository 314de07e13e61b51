-- Edits and retractions of stored messages. Include channel.lua first.
--
-- A stream entry cannot change. So an edited message keeps its entry, and with that its place in every count and
-- search, while a note with the score -n points at its newest edit. Every reader must pass records through
-- `as_edited`. The purge later takes the superseded body out of the entry. docs/reference/storage.md lists the notes.

local BODY_OF_EDIT = {x = 'j', y = 't', z = 'b', X = 'J', Y = 'T', Z = 'B'} -- as records.EDITS
local EMPTIED = 's' -- the kind of a record that has lost its body. It is a gap for a reader that finds no edit.
local UNPURGED, PURGING = 0.5, 0.25 -- scores of the note which says that entries still hold superseded bodies
local PURGE_DELAY, MOST_DELAY = 10, 3600000 -- ms for each entry, and in all: one purge then serves many changes

local function target_of(edit)
  return string.match(edit, '^.,"target":"([%d-]+)"')
end

-- A record's labels; and the same with escapes masked, so that each quote in it begins or ends a string.
local function labels_of(record)
  local labels = string.sub(record, 2, (string.find(record, '\n', 1, true) or 2) - 1)
  return labels, (string.gsub(labels, '\\.', '__'))
end

-- A message's sender as JSON, or nil.
local function sender_of(record)
  local labels, masked = labels_of(record)
  local at = string.match(masked, '^,"event":"[^"]*"()') or 1
  local from, to = string.match(masked, '^,"sender":()"[^"]*"()', at)
  return from and string.sub(labels, from, to - 1)
end

-- A message's labels for a new body, which the old content type may not fit.
local function labels_for_edit(record)
  local labels, masked = labels_of(record)
  masked = string.gsub(string.gsub(masked, ',"event_id":"[^"]*"$', ''), ',"event_type":"[^"]*"$', '')
  local from, to = string.find(masked, ',"content_type":"[^"]*"$')
  return from and string.sub(labels, 1, from - 1) .. string.sub(labels, to + 1) or labels
end

local function emptied(record)
  return EMPTIED .. labels_of(record) .. '\n\n'
end

local function raw_entry(keys, id)
  return redis.call('XRANGE', keys.stream, id, id)[1]
end

-- The ID of a message's newest edit, or nil. The message itself may have been trimmed.
local function edit_of(keys, id)
  local _, n = split(id)
  local message, edit = string.match(redis.call('ZRANGEBYSCORE', keys.notes, -n, -n)[1] or '', '^(%S+) (%S+)')
  return message == id and edit or nil
end

-- If Redis has evicted the notes, any message before the last edit may have been superseded.
local function has_lost_notes(keys, head)
  if head.lost_notes == nil then head.lost_notes = redis.call('ZCOUNT', keys.notes, head.edit, head.edit) == 0 end
  return head.lost_notes
end

-- An entry's record as readers get it: a message has its newest body, and the label `edited`.
local function as_edited(keys, head, id, record)
  if not head.edit or select(2, split(id)) >= head.edit then return record end
  if has_lost_notes(keys, head) then return emptied(record) end
  local edit = edit_of(keys, id)
  if not edit then return record end
  local raw = raw_entry(keys, edit)
  if not raw then return emptied(record) end
  local new = raw[2][6]
  return BODY_OF_EDIT[string.sub(new, 1, 1)] .. labels_for_edit(record) .. ',"edited":"' .. edit .. '"'
         .. string.sub(new, (string.find(new, '\n', 1, true)))
end

-- Put a tombstone in an entry's place. Returns whether there was such an entry.
local function bury(keys, id)
  local entry = entry_of(raw_entry(keys, id))
  if not entry then return false end
  redis.call('ZREMRANGEBYSCORE', keys.notes, entry.n, entry.n)
  redis.call('ZADD', keys.notes, entry.n, id .. ' ' .. entry.prev)
  redis.call('XDEL', keys.stream, id)
  return true
end

local function drop_edit(keys, target)
  local edit, n = edit_of(keys, target), select(2, split(target))
  if not edit then return false end
  redis.call('ZREMRANGEBYSCORE', keys.notes, -n, -n)
  -- A purge may have copied the edit already. The copy's key is as in keys.py.
  redis.call('XDEL', (string.gsub(keys.stream, '}:s:', '}:p:', 1)), edit)
  return bury(keys, edit)
end

-- Take a message and its edit out of the stream. Returns whether either was there.
local function remove(keys, target)
  local dropped = drop_edit(keys, target)
  return bury(keys, target) or dropped
end

-- Put the channel on its partition's list of channels to purge, whose key is as in keys.py.
local function list_for_purge(keys, head, name)
  local list, first = string.gsub(keys.meta, 'meta$', 'purges'), first_entry(keys, '-')
  if not redis.pcall('HGET', list, name) then
    redis.call('HSET', list, name, now + math.min(MOST_DELAY, PURGE_DELAY * (head.n - first.n)))
  end
end

-- Make the edit that was just added, and so is the head, the newest of the message `target`.
-- An import gives the message's `sender`, since the message may have been trimmed.
local function supersede(keys, head, name, target, sender)
  local raw, n = raw_entry(keys, target), select(2, split(target))
  -- While entries from before a loss of the notes remain, `head.edit` must go on showing that loss.
  if not (head.edit and has_lost_notes(keys, head) and first_entry(keys, '-').n < head.edit) then
    head.edit, head.lost_notes = head.n, nil
  end
  drop_edit(keys, target)
  redis.call('ZADD', keys.notes, head.n, head.id .. '>' .. target, UNPURGED, 'unpurged',
             -n, string.format('%s %s %s', target, head.id, raw and sender_of(raw[2][6]) or sender or 'null'))
  list_for_purge(keys, head, name)
end
