#!lua flags=no-writes
-- Find out which blobs their entries no longer need.
-- KEYS: five for each channel.  ARGV: for each an entry's ID, and a blob's name.
-- Returns for each 1 if it is certain that the entry is gone, or has had another body since an edit; 2 if the
-- channel is asleep, so that only its object can tell; or else 0.
--include lua/channel
--include lua/edits

local function verdict(keys, id, blob)
  if string.find(redis.call('GET', keys.head) or '', ' z%S+$') then return 2 end
  local raw = raw_entry(keys, edit_of(keys, id) or id)
  return (not raw or blob_of(raw[2][6]) ~= blob) and 1 or 0
end

local answers = {}
for i = 1, #KEYS / 5 do
  local done, answer = pcall(verdict, channel_keys(5 * i - 4), ARGV[2 * i - 1], ARGV[2 * i])
  answers[i] = done and answer or 0
end
return answers
