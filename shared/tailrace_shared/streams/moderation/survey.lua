#!lua flags=no-writes
-- Describe channels for the channel info of Nchan and the push stream module.
-- KEYS: five for each channel.  ARGV: for each its retention.
-- Returns for each {the messages that a new subscriber can get, its last ID or '', 1 if it is in use}; or, if it is
-- asleep, {its facts, 1 if it is not idle}.
--include lua/channel
--include lua/retention
--include read/sleeping

local IDLE = 30000 -- ms after its last message for which an empty channel is in use, as in the push stream module

local answers = {}
for i, text in ipairs(ARGV) do
  local keys = channel_keys(5 * i - 4)
  local head = load_head(keys, true)
  if head and head.asleep then
    answers[i] = {facts_of(head), head.ms > now - IDLE and 1 or 0}
  elseif head then
    local count = count_stored(keys, head, retention_of(text))
    answers[i] = {count, head.id, (count > 0 or head.ms > now - IDLE and not is_erased(keys, head)) and 1 or 0}
  else
    answers[i] = {0, '', 0}
  end
end
return answers
