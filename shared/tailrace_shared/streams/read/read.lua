#!lua flags=no-writes
-- Read a stretch of each of several channels.
-- KEYS: five for each channel.
-- ARGV: the bytes allowed for a channel and for the call; then for each channel a mode, an ID, a count, its retention.
--   after: up to `count` entries that follow the ID
--   last:  entries from the `count`th newest message on
--   oldest: entries from the `count`th oldest message on
--   since: up to `count` entries from the ID's time on
--   label: up to `count` entries that follow the oldest message with this last label, given in place of an ID
--   latest: what a latest channel holds, unless the ID is its head; with '+', only if the value was to be stored
--   page:  the newest `count` messages before the ID (or '+'), fewer if they would not fit
-- Returns the time, then for each channel that the call's bytes reached: a failure's reason, 0 if its partition
-- has to be opened, or {head, born, since, start, older, entries, tombstones, evicted}; entries are ID, prev, record.
-- A sleeping channel has {its facts, since, evicted}.
-- `older` is 0 unless messages precede the start, and then the time of the oldest entry shown.
--include read/stretch

local answers = {now}
for i = 0, #KEYS / 5 - 1 do
  if left <= 0 then break end
  local at = 3 + 4 * i
  local done, answer = pcall(read, channel_keys(1 + 5 * i), ARGV[at], ARGV[at + 1], tonumber(ARGV[at + 2]), retention_of(ARGV[at + 3]))
  answers[i + 2] = done and answer or reason_of(answer)
end
return answers
