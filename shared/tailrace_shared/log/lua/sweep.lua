#!lua flags=allow-oom
-- Bring channels in line with their rules: when their keys expire, and what they hold.
-- KEYS: five for each channel.  ARGV: for each its rule.
-- Returns for each channel 1 if it is done, 0 if it needs another call, or a failure's reason.
--include channel

-- Retractions may follow it, and must not push it out.
local function newest_message(keys, head)
  local first = first_entry(keys, '-')
  if first and messages_between(keys, first.n, head.n) > 0 then
    return nth_newest(keys, 1, first, last_entry(keys, '+')).n
  end
end

local function sweep(keys, rule)
  local head = load_head(keys)
  if not head then return 1 end
  if head.keep_for ~= rule.keep_for then save_head(keys, head, rule.keep_for) end
  local newest = rule.bytes > 0 and head.total > rule.bytes and newest_message(keys, head)
  return trim(keys, head, rule, newest) and 0 or 1
end

local answers = {}
for i = 0, #KEYS / 5 - 1 do
  local done, answer = pcall(sweep, channel_keys(1 + 5 * i), rule_at(1 + 3 * i))
  answers[i + 1] = done and answer or reason_of(answer)
end
return answers
