#!/bin/sh
# Sentinel keeps what it has learnt in its own config file. That part stays on the volume, so that it knows
# the primary even after all members have stopped. The settings and the password are written anew.
set -eu
file=/data/sentinel.conf
password=$(printf %s "${REDISCLI_AUTH:?the Redis password is empty}" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g')

umask 077
{
  # A new Sentinel starts from redis-0, where it hears from the others if they have moved on.
  grep -sE '^sentinel (monitor|[a-z]+-epoch|known-[a-z]+) ' "$file" || echo "sentinel monitor tailrace redis-0 6379 2"
  cat /etc/redis/sentinel.conf
  # The same ID on a new volume, or the others would count a fourth Sentinel.
  echo "sentinel myid $(echo "$MEMBER" | sha1sum | cut -c1-40)"
  echo "sentinel announce-ip $MEMBER"
  printf 'requirepass "%s"\nsentinel auth-pass tailrace "%s"\n' "$password" "$password"
} >"$file.new"
sync "$file.new"
mv "$file.new" "$file"
exec redis-server "$file" --sentinel
