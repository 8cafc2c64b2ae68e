# shellcheck shell=bash
# Kills the background jobs that this workspace's commands left, which it knows by a variable that they inherited.
# The launcher's relays, which run `tee`, exit by themselves. A job may fork meanwhile, so it looks again.
for _ in 1 2 3; do
  paths=$(grep -lzxF "BASHLOOP_WORKSPACE=$BASHLOOP_WORKSPACE" /proc/[0-9]*/environ 2>/dev/null)
  has_killed=''
  for path in $paths; do
    pid=${path//[!0-9]/}
    [[ $pid != "$$" && $(<"/proc/$pid/comm") != tee ]] && kill -KILL "$pid" && has_killed=yes
  done 2>/dev/null
  [ -n "$has_killed" ] || break
done
true
