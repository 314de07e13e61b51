-- Notices, which tell the edges that hold a channel of its change at once. read/notices.py parses them.
-- A notice has these lines: the ring, the channel and, for one small entry, `<ID> <ID before> <born> <since> <now>
-- <this Redis>` and the record. A notice may be lost, and the ring then has the same effect a little later.

local NOTICE_BYTES = 8192

-- `prev` is the head before this call, and `record` the call's only one for the channel.
local function send_notice(topic, name, partition, head, prev, record)
  local text = partition.ring .. '\n' .. name
  local since = prev ~= '0-0' and 0 or tonumber(partition.since) -- an edge needs it only for a channel's first entry
  if head and head.id ~= prev and record and #record <= NOTICE_BYTES and since and not blob_of(record) then
    text = string.format('%s\n%s %s %d %d %d %s\n', text, head.id, prev, head.born, since, now, head.server) .. record
  end
  redis.pcall('SPUBLISH', topic, text)
end
