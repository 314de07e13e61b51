#!lua flags=no-writes
-- Edited messages as readers get them.
-- KEYS: the channel's five.  ARGV: the most bytes to return, beside the last record; then the messages' IDs.
-- Returns the records of the first few, or none if one of the messages is gone.
--include lua/channel
--include lua/edits

local keys, records, left = channel_keys(1), {}, ARGV[1] + 0
local head = load_head(keys, true)
for i = 2, #ARGV do
  local raw = head and raw_entry(keys, ARGV[i])
  if not raw then return {} end
  records[i - 1] = as_edited(keys, head, raw[1], raw[2][6])
  left = left - #records[i - 1]
  if left <= 0 then break end
end
return records
