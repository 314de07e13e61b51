#!lua flags=allow-oom
-- Bring channels in line with their retention: when their keys expire, and what they hold.
-- KEYS: for each channel its five, and its partition's list of channels with a surplus.
-- ARGV: for each its name and its retention.
-- Returns for each a failure's reason, or {the entries deleted, the messages that only an earlier rule keeps,
-- 1 if it needs purging, 1 if it needs another call}.
--include lua/channel
--include lua/edits
--include lua/retention
--include lua/holes

local function awaiting_deletion(keys, head, retention, bound)
  local first = first_entry(keys, '-')
  if bound then first = oldest_where(keys, head, first, function(entry) return is_kept(keys, head, bound, entry) end) end
  if not first then return 0 end
  local shown = oldest_shown(keys, head, retention)
  return messages_between(keys, first.n, shown and shown.n - 1 or head.n)
end

local function sweep(keys, list, name, retention)
  local head, removed, surplus, unfinished, waiting = load_head(keys), 0, false, false, 0
  if head then
    local bound, erased = binding(head, retention), is_erased(keys, head)
    local keep_for = bound and bound.keep_for or 0
    if bound then removed, surplus, unfinished = trim(keys, head, bound) end
    if retention and (#retention > 1 or not bound) then waiting = awaiting_deletion(keys, head, retention, bound) end
    if erased or head.keep_for ~= keep_for then save_head(keys, head, keep_for, erased) end
  end
  if surplus then redis.call('HSET', list, name, 0) else redis.call('HDEL', list, name) end
  local allowed, holes = pcall(needs_purge, keys) -- if the ACL refuses XINFO, the purge will report it
  return {removed, waiting, (holes or not allowed) and 1 or 0, unfinished and 1 or 0}
end

local answers = {}
for i = 0, #KEYS / 6 - 1 do
  local done, answer = pcall(sweep, channel_keys(1 + 6 * i), KEYS[6 + 6 * i], ARGV[1 + 2 * i], retention_of(ARGV[2 + 2 * i]))
  answers[i + 1] = done and answer or reason_of(answer)
end
return answers
