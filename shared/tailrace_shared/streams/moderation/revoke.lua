#!lua flags=allow-oom
-- Revoke senders' tokens. The stream holds each sender's last revocation, so an edge can read on from where it was.
-- KEYS: the stream, and a hash of each sender's time and entry in it.
-- ARGV: for each sender its name, and the second before which its tokens are refused.

for i = 1, #ARGV, 2 do
  local sender, before = ARGV[i], ARGV[i + 1]
  local earlier, entry = string.match(redis.call('HGET', KEYS[2], sender) or '', '^(%d+) (%S+)$')
  if earlier and tonumber(earlier) > tonumber(before) then before = earlier end
  redis.call('HSET', KEYS[2], sender, before .. ' ' .. redis.call('XADD', KEYS[1], '*', 's', sender, 'b', before))
  if entry then redis.call('XDEL', KEYS[1], entry) end
end
