#!lua flags=no-writes
-- KEYS: the channel's five.  ARGV: the rule.
-- Returns how many messages it retains, and its last ID ('' if it has none).
--include channel

local keys, rule = channel_keys(1), rule_at(1)
local head = load_head(keys)
if not head then return {0, ''} end
local first = first_entry(keys, cutoff_of(rule.keep_for))
return {first and messages_between(keys, first.n, head.n) or 0, head.id}
