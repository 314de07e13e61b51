#!lua flags=no-writes
-- Does nothing. A sharded Redis refuses the call if its keys are in several slots.
-- KEYS: each partition's record.  ARGV: none.
return #KEYS
