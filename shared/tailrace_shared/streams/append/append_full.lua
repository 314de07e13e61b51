#!lua flags=allow-oom
-- append.lua, allowed to run on a Redis that is out of memory, so that repeats still get their first answer.
-- KEYS and ARGV: as for append.lua.
--include append/append
