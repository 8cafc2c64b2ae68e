# shellcheck shell=bash
# Usage: bash grader_watchdog.sh PROCESS_GROUP ENGINE RUN_ID
# Waits for its stdin to close, which happens even if the bench is killed. Then it ends the grader, and removes the
# containers that a killed grader leaves running.
cat
kill -KILL -- "-$1"
"$2" ps -aq --filter "name=$3" | xargs "$2" rm -f -v
