#!lua flags=allow-oom
-- Find out which channels are due to sleep. Those are trimmed first, so that no object holds what should have gone.
-- KEYS: for each channel its five, and its mark.
-- ARGV: for each the ms that it must have been without an entry, and without a mark; and its retention.
-- Returns the time; then for each a failure's reason, 0 if it is not due, or {its state, the IDs of its first and last
-- entries, how many notes it has, at least the bytes of its records, the largest record, the number of its last edit
-- or 0, 1 if it has lost its notes}.
--include lua/channel
--include lua/edits
--include lua/retention
--include hibernation/facts

local function choose(keys, mark, idle, quiet, retention)
  local head = load_head(keys, true)
  if not head or head.asleep or head.keep_for < 0 then return 0 end
  if idle > 0 and (now - head.ms < idle or not is_unwatched(mark, quiet)) or is_erased(keys, head) then return 0 end
  if binding(head, retention) and select(2, trim(keys, head, retention)) then return 0 end
  local state, first, notes = facts_of(keys)
  if not state then return 0 end
  first = entry_of(first)
  return {state, first.id, last_entry(keys, '+').id, notes, head.total - first.offset, head.largest, head.edit or 0,
          head.edit and has_lost_notes(keys, head) and 1 or 0}
end

local answers = {now}
for i = 0, #KEYS / 6 - 1 do
  local done, answer = pcall(choose, channel_keys(1 + 6 * i), KEYS[6 + 6 * i],
                             ARGV[1 + 3 * i] + 0, ARGV[2 + 3 * i] + 0, retention_of(ARGV[3 + 3 * i]))
  answers[i + 2] = done and answer or reason_of(answer)
end
return answers
