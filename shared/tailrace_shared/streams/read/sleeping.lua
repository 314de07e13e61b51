-- What a script that reads gives for a sleeping channel, whose entries only Python can reach. See sleeping.py.

local function facts_of(head)
  local expired = head.keep_for > 0 and now > head.ms + head.keep_for -- as save_head would have the stream expire
  return {now, head.id, head.born, head.total, head.largest, expired and 1 or 0, head.floor or 0,
          head.floor_limits or '', head.unstored or 0, head.edit or 0, head.asleep}
end
