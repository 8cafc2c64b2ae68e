# shellcheck shell=bash
# Runs commands, each in a new bash. `shell.rs` sends this script on stdin, and replaces SENTINEL in it.
#
#   agent sends      two texts, the command and its input; a text is a line with its length, its bytes and a NUL
#   launcher prints  SENTINEL and `...`, the command's output, SENTINEL and a three-digit exit code
#
#   descriptor 3  the control socket (a copy of stdin); if it closes, the watchdog ends the command
#   descriptor 4  the command's input
#   descriptor 5  the pipe to the relay, which copies the command's output to the agent
#   descriptor 6  the command's text
#
# The syntax is that of bash 3.2.
# Names start with an underscore, so that they overwrite no variable that the user exported.
# The outer braces make bash read the whole script before it runs any of it.
{
export PAGER=cat GIT_PAGER=cat GIT_EDITOR=true GIT_TERMINAL_PROMPT=0
exec 2>/dev/null 3<&0
# Job control gives each job its own process group, so a command's `kill 0` cannot reach the launcher.
set -m
# Reads one text into REPLY. `read -N` is fast; bash 3.2 lacks it, and then `read -d ''` reads the whole text.
_read_text() {
  local LC_ALL=C _bulk=''
  read -r || return
  [ "$REPLY" = 0 ] || read -r -N "$REPLY" _bulk
  IFS= read -r -d '' && REPLY=$_bulk$REPLY
}
# A background job would die of SIGPIPE once the agent stops reading. The relay, `tee /dev/null`, keeps draining it.
# "dev" is in no argument list, here or below, because models stop development servers with `pkill -f dev`.
_ensure_relay() {
  kill -0 "$_relay" && return
  exec 5> >(trap '' PIPE; cd /dev && exec tee null 3<&-)
  _relay=$!
}
# Waits for the control socket to close, and then ends the command's process group. SIGTERM and a grace period of
# a second come first, so that git can remove its lock files. An exported TMOUT would end the read early.
_run_watchdog() {
  TMOUT='' read -r
  kill -TERM -- "-$_job" && kill -CONT -- "-$_job"
  for _ in {1..20}; do kill -0 -- "-$_job" && sleep 0.05; done
  kill -KILL -- "-$_job"
}
_relay=''
# The relay starts while the agent waits for the model, and again if it was killed meanwhile.
while _ensure_relay; _read_text && _command=$REPLY && _read_text; do
  _ensure_relay
  # The working directory may have been deleted and created again since the last command.
  cd "$PWD" || break
  if [ -n "$REPLY" ]; then exec 4< <(printf %s "$REPLY" 5>&-); else exec 4</dev/null; fi
  # The command is not passed on stdin, where a start-up file could consume part of it. The dot preserves its
  # trailing newlines. A here-string saves a process, but a long one needs a writable disk.
  exec 6<<<"$_command." || exec 6< <(printf %s. "$_command")
  # The command's own shell prints the first sentinel, so that its start-up file's output comes before it.
  # The pipe is reopened by path, or a program that makes it non-blocking would affect later commands.
  # `/d\ev` is no typo: the backslash keeps "dev" out of the argument list.
  bash -c 'REPLY=$(</d\ev/fd/6); [[ $REPLY ]] || exit; exec <&4 4<&- 6<&-; printf "SENTINEL..."; eval -- "${REPLY%.}"' \
    </dev/null >/dev/fd/5 2>&1 3<&- 5>&- &
  _job=$!
  _run_watchdog <&3 >/dev/null 5>&- &
  wait $_job
  _status=$?
  # Stop the watchdog ($!), unless the socket has closed (`read -t 0`): then it is at work and must finish.
  read -r -t 0 || kill -KILL $!
  wait $!
  # If the working directory is gone, the last sentinel is omitted, as it is when a container dies.
  cd "$PWD" || break
  printf 'SENTINEL%03d' $_status >&5 || break
  # The agent either closes the socket now, or sends a script that checks whether another command may follow.
  _read_text || break
  eval "$REPLY" || break
  printf 'SENTINEL...'
done
# Reap the relay, because a container's first process may never reap an orphan. In a sandbox the launcher is
# itself the first process, and its exit ends all the others.
exec 4<&- 5>&-
[ $$ = 1 ] || wait "$_relay"
exit
}
