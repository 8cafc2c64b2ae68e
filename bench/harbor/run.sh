#!/usr/bin/env bash
# Runs bashloop inside a Harbor environment:  run.sh LOG_DIRECTORY [FLAGS FOR BASHLOOP]
set -u
here=${0%/*} logs=$1
shift

# Commands inherit the variable, so it is set only where the image has no root certificates of its own.
if [[ ! -s /etc/ssl/certs/ca-certificates.crt && ! -s /etc/pki/tls/certs/ca-bundle.crt ]]; then
    export SSL_CERT_FILE=${SSL_CERT_FILE:-$here/roots.pem}
fi

# The key arrives as a file that is named after its variable. It goes to bashloop through a pipe, so that when the
# first command runs, it is in no file, no argument list and no process's environment.
key=''
for file in "$here"/key/*; do
    [[ -f $file ]] || continue
    key=$(<"$file")
    export "${file##*/}_FILE=/dev/stdin"
    rm "$file" || exit
done

# The output goes to files: a service that held Harbor's pipes would keep the step from ending.
# The log repeats the record, so it gets the record's mode.
(umask 077 && : >"$logs/log.txt")
printf %s "$key" | (
    echo "$BASHPID" >"$logs/pid"
    exec "$here/bashloop" --yolo --task-file "$here/task.md" --output "$logs/record.jsonl" "$@"
) >"$logs/submission.txt" 2>"$logs/log.txt"
status=$?
rm -f "$logs/pid"

# The command that resumes the run is of no use here, and it holds flags that the record withholds.
log=$(<"$logs/log.txt")
[[ $status == 0 ]] || printf '%s\n' "${log%$'\n'To go on: *}" >"$logs/log.txt"

case $status in
0 | 3 | 4) ;; # A limit or a failed --verify ends the attempt, and the verifier judges what is there.
*)
    tail -n 5 "$logs/log.txt" >&2
    exit "$status"
    ;;
esac
