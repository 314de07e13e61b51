-- Reading a channel whose mode is "latest". Include channel.lua and retention.lua first.

-- The entries that say what the channel holds, as ID, prev, record: its value and that value's newest edit, or else the
-- retraction or erasure that left it empty. `first` is the oldest entry on offer, or nil.
local function latest_entries(keys, head, first)
  if not first then return {} end
  local function is_past(entry) return messages_between(keys, entry.n + 1, head.n) == 0 end
  if messages_between(keys, first.n, head.n) == 0 then
    local last = raw_entry(keys, head.id)
    return last and string.find(last[2][6], '^[rd]') and {last[1], last[2][2], last[2][6]} or {}
  end
  local value = oldest_where(keys, head, first, is_past)
  if not value then return {} end
  local entries = {value.id, value.prev, as_edited(keys, head, value.id, raw_entry(keys, value.id)[2][6])}
  local edit = head.edit and edit_of(keys, value.id)
  local raw = edit and raw_entry(keys, edit)
  if raw then entries[4], entries[5], entries[6] = raw[1], raw[2][2], raw[2][6] end
  return entries
end
