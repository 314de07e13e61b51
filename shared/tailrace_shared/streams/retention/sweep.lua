#!lua flags=allow-oom
-- Bring channels in line with their retention: when their keys expire, and what they hold.
-- KEYS: for each channel its five, and its partition's lists of channels with a surplus and of retired objects.
-- ARGV: for each its name and its retention.
-- Returns for each a failure's reason, or {the entries deleted, the messages that only an earlier rule keeps,
-- 1 if it needs purging, 1 if it needs another call, and its facts if it is asleep under a retention}.
-- A sleeping channel loses its entries here only if all have expired. sweep_asleep.py does the rest.
--include lua/channel
--include lua/edits
--include lua/retention
--include lua/holes
--include lua/asleep
--include read/sleeping

local function awaiting_deletion(keys, head, retention, bound)
  local first = first_entry(keys, '-')
  if bound then first = oldest_where(keys, head, first, function(entry) return is_kept(keys, head, bound, entry) end) end
  if not first then return 0 end
  local shown = oldest_shown(keys, head, retention)
  return messages_between(keys, first.n, shown and shown.n - 1 or head.n)
end

local function sweep_asleep(keys, name, head, retention)
  local function has_expired(keep_for) return keep_for > 0 and head.ms + keep_for < now end
  local keep_for, removed = binding(head, retention) and retention.keep_for or 0, 0
  local expired = has_expired(head.keep_for) or has_expired(keep_for)
  if expired then
    local sleep = sleep_of(head)
    retire(keys, name, sleep.object)
    head.asleep, removed = nil, has_expired(head.keep_for) and 0 or sleep.messages
  end
  if expired or head.keep_for ~= keep_for then save_head(keys, head, keep_for) end
  head.keep_for = keep_for
  return {removed, 0, 0, 0, head.asleep and retention and facts_of(head) or nil}
end

local function sweep(keys, list, name, retention)
  local head, removed, surplus, unfinished, waiting = load_head(keys, true), 0, false, false, 0
  if head and head.asleep then
    redis.call('HDEL', list, name)
    return sweep_asleep(keys, name, head, retention)
  elseif head then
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
for i = 0, #KEYS / 7 - 1 do
  local done, answer = pcall(sweep, channel_keys(1 + 7 * i), KEYS[6 + 7 * i], ARGV[1 + 2 * i], retention_of(ARGV[2 + 2 * i]))
  answers[i + 1] = done and answer or reason_of(answer)
end
return answers
