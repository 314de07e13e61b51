-- What choose.lua and commit.lua must agree on. Include channel.lua first.

-- All that can change in an awake channel: an entry moves the head, and trimming moves the first entry.
-- The purge's mark is not counted among the notes, since a purge changes nothing that an object holds.
local function facts_of(keys)
  local state, first = redis.call('GET', keys.head), first_entry(keys, '-')
  if not (state and first) then return nil end
  local notes = redis.call('ZCOUNT', keys.notes, '-inf', -1) + redis.call('ZCOUNT', keys.notes, 1, '+inf')
  return state, first, notes
end

-- Whether no edge has marked the channel as subscribed for `quiet` ms.
local function is_unwatched(mark, quiet)
  return now - (tonumber(redis.call('GET', mark)) or 0) >= quiet
end
