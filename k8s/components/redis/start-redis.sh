#!/bin/sh
# Redis with the password in REDISCLI_AUTH, where redis-cli finds it too. Arguments go to redis-server.
set -eu
# In hex escapes, so that any character is safe, and on standard input, so that no process list shows it.
password=$(printf %s "${REDISCLI_AUTH:?the Redis password is empty}" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g')
exec redis-server - "$@" <<END
include /etc/redis/redis.conf
requirepass "$password"
masterauth "$password"
END
