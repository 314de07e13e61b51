#!lua flags=no-writes
-- Count the stored messages that a retention does not keep.
-- KEYS: for each channel its five.  ARGV: for each the retention to try, and the one in force.
-- Returns for each a failure's reason, or {the messages, those of them that the retention in force hides too};
-- or {its facts} if it is asleep.
--include lua/channel
--include lua/retention
--include read/sleeping

local function not_shown(keys, head, retention)
  local first = retention and first_entry(keys, '-')
  if not first then return 0 end
  local shown = oldest_shown(keys, head, retention)
  return messages_between(keys, first.n, shown and shown.n - 1 or head.n)
end

local function forecast(keys, tried, present)
  local head = load_head(keys, true)
  if head and head.asleep then return {facts_of(head)} end
  local lost = head and not_shown(keys, head, retention_of(tried)) or 0
  return {lost, lost > 0 and math.min(lost, not_shown(keys, head, retention_of(present))) or 0}
end

local answers = {}
for i = 0, #KEYS / 5 - 1 do
  local done, answer = pcall(forecast, channel_keys(1 + 5 * i), ARGV[1 + 2 * i], ARGV[2 + 2 * i])
  answers[i + 1] = done and answer or reason_of(answer)
end
return answers
