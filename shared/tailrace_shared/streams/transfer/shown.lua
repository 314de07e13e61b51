#!lua flags=no-writes
-- Find each channel's oldest entries, so that an import can tell what it has not restored.
-- KEYS: five for each channel.  ARGV: for each its retention.
-- Returns the time, then for each: the number of its oldest entry, 1 if that is an erasure, and the number of the
-- oldest that its rule shows. Where there is no such entry, the number is past every entry's. A sleeping channel
-- has {its facts}.
--include lua/channel
--include lua/retention
--include read/sleeping

local NONE = 2 ^ 51
local answers = {now}
for i, text in ipairs(ARGV) do
  local keys = channel_keys(5 * i - 4)
  local head, raw = load_head(keys, true), redis.call('XRANGE', keys.stream, '-', '+', 'COUNT', 1)[1]
  local shown = head and oldest_shown(keys, head, retention_of(text))
  answers[i + 1] = {raw and entry_of(raw).n or NONE, raw and is_erasure(raw[2][6]) and 1 or 0, shown and shown.n or NONE}
  if head and head.asleep then answers[i + 1] = {facts_of(head)} end
end
return answers
