# shellcheck shell=bash
# Runs inside launcher.sh, and fails if a background job is left: its output would mix with the next command's.
# shellcheck disable=SC2154 # The launcher sets _job, and reusable_shell.rs sets _is_brief.

# Succeeds if every process that is newer than the command's shell has ended, so that the relay can stay.
# Linux allocates ids in order, and during a brief command they cannot have wrapped around.
_has_no_new_process() {
  local _pid _last_pid
  $_is_brief || return
  # /proc may belong to another PID namespace, or hide the processes of other users.
  [[ /proc/self -ef /proc/$$ && -e /proc/1 ]] && read -r _last_pid </proc/sys/kernel/ns_last_pid || return
  # With more ids to examine, a new relay takes less time.
  ((_job < _last_pid && _last_pid < _job + 64)) || return
  for ((_pid = _job; _pid <= _last_pid; _pid++)); do [ ! -e /proc/$_pid ] || return; done
  # A process may have forked and exited during the loop.
  read -r _pid </proc/sys/kernel/ns_last_pid && [ "$_pid" = "$_last_pid" ]
}

if [ $$ = 1 ]; then
  # As a sandbox's first process, the launcher sees every other. Only it and the relay may be left.
  _processes=(/proc/[0-9]*)
  [ ${#_processes[@]} = 2 ]
elif ! _has_no_new_process; then
  # The relay exits once no job holds its pipe. Bash 3.2 cannot wait for it, and so is never reused.
  exec 4<&- 5>&-
  wait "$_relay" && _relay=''
fi
