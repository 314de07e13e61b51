#!lua flags=allow-oom
-- Begin the firehoses that are missing. Every position then names a place in a chain, and any loss breaks a link.
-- KEYS: each firehose, and its partition's record.  ARGV: this Redis's name.
--include lua/channel
--include lua/firehose

for i = 1, #KEYS, 2 do
  local key = KEYS[i]
  if not firehose_head(key) then
    local head = advance_firehose(nil, key, ARGV[1])
    redis.call('UNLINK', key) -- an emptied stream remembers its last ID
    redis.call('XADD', key, head.id, 'p', '0-0', 's', head.server, 'r', '')
  end
end
return 1
