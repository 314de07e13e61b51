#!lua flags=no-writes
-- Describe channels.
-- KEYS: five for each channel.  ARGV: for each its retention.
-- Returns for each {how many messages it shows, its last ID or '', 1 if nothing has come since it was erased}, or
-- {its facts} if it is asleep.
--include lua/channel
--include lua/retention
--include read/sleeping

local answers = {}
for i, text in ipairs(ARGV) do
  local keys = channel_keys(5 * i - 4)
  local head = load_head(keys, true)
  if head and head.asleep then
    answers[i] = {facts_of(head)}
  else
    local first = head and oldest_shown(keys, head, retention_of(text))
    answers[i] = {first and messages_between(keys, first.n, head.n) or 0, head and head.id or ''}
    -- Not `is_erased`: the erasure's entry may have expired before the state.
    answers[i][3] = head and answers[i][1] == 0 and head.largest <= #ERASURE and 1 or 0
  end
end
return answers
