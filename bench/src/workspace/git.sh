# shellcheck shell=bash
# The git work of a task. It runs where the task's commands run, at the root of the checkout, after purge.sh.
# The starting tree is kept in a repository of our own, the store, so nothing that the model does to the
# checkout's .git (commits, hooks, configuration, deleting it) can change the patch or run here.
# The store is beside the checkout, and not in /tmp, which models clean up.
state=${PWD%/*}/.bashloop
store=$state/store
set -eo pipefail
export GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null HOME=$store XDG_CONFIG_HOME=$store LC_ALL=C
export GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD GIT_LITERAL_PATHSPECS=1
caches=(__pycache__/ '*.pyc' .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .tox/ .coverage '*.egg-info/')
# New files here are installed packages. Those that the task ships are a part of its starting tree.
packages=node_modules/
# With these attributes git takes bytes as they are, whatever the checkout's .gitattributes say.
raw_attributes='* -text -eol -filter -ident -working-tree-encoding !diff'

# Adds the tree as it stands to the index.
stage_tree() {
  local new last='' empty
  # Git lists a repository in the tree as a directory, and looks inside only if the index has a file of it.
  # So it gets one that does not exist, which the last line removes.
  new=$(git ls-files -o --exclude-standard)
  while [[ $new != "$last" && $new$'\n' =~ /\"?$'\n' ]]; do
    empty=$(git hash-object --stdin </dev/null)
    sed -En "s|^(.*/)(\"?)\$|100644 $empty"$'\t''\1.bashloop-none\2|p' <<<"$new" | git update-index --index-info
    last=$new
    new=$(git ls-files -o --exclude-standard)
  done
  [ -z "$new" ] || git update-index --add --replace --stdin <<<"$new"
  git add -u
}

# Adds the files of the nested repositories to the index, by their own ignore rules and not the checkout's.
stage_nested_repositories() {
  local directory file
  [ -s "$store/nested" ] || return 0
  while IFS= read -r directory; do
    [[ -d $directory && ! -L $directory ]] || continue
    GIT_INDEX_FILE=$store/absent GIT_WORK_TREE=$PWD/$directory git -C "$directory" ls-files -oz \
      --exclude-per-directory=.gitignore "${caches[@]/#/--exclude=}" --exclude=$packages |
      while IFS= read -r -d '' file; do [[ $file == */ ]] || printf '%s\0' "$directory/$file"; done
  done <"$store/nested" | git update-index --add --replace -z --stdin
}

initialize_repository() {
  git init -q --template=
  mkdir -p .git/info "$store"
  printf '%s\n' "${caches[@]}" >>.git/info/exclude
}

commit_starting_state() {
  printf '[user]\nname = bashloop\nemail = bashloop@localhost\n[maintenance]\nauto = false\n' >>.git/config
  git -c core.hooksPath=/dev/null commit -q --allow-empty -m 'Starting state'
}

# Makes the checkout a repository with a commit, unless it is one. A link could lead to the user's own.
ensure_repository() {
  if [ -f .git ] || [ -L .git ]; then rm .git; fi
  if [ -d .git ]; then
    git rev-parse -q --verify HEAD >/dev/null && return
    find .git -type l -delete
  fi
  initialize_repository
  stage_tree
  commit_starting_state
}

# Switches to a new, empty store.
create_object_store() {
  mkdir -p "$store/info"
  GIT_DEFAULT_HASH=$(git rev-parse --show-object-format) GIT_DIR=$store git init -q --template=
  export GIT_DIR=$store
  echo "$raw_attributes" >"$store/info/attributes"
}

# Prints the paths named .git, HEAD or .gitattributes.
list_git_paths() {
  find . -name .git -prune -print -o -name HEAD -type f -print -o -name .gitattributes -print || true
}

# Succeeds if $1, the output of list_git_paths, shows that the tree has no git directory.
is_plain_directory() {
  ! [[ $1$'\n' =~ /(\.git|HEAD)$'\n' ]]
}

# Adds the files of a plain directory to the index. With a threshold of 0, git writes them to packs, which take far less
# time to write, copy and remove than one loose object for each file.
stage_into_packs() {
  # Git searches the current pack linearly for each file, so the packs are kept small.
  # It also allocates a compressor for each file, which glibc would return to the kernel each time.
  MALLOC_TRIM_THRESHOLD_=$((4 << 20)) git -c core.bigFileThreshold=0 -c pack.packSizeLimit=8m -c pack.compression=1 \
    -c core.fsync=none add -A ||
    stage_tree # It skips a path that git refuses, such as .GIT, where `git add` fails.
}

# Makes a plain directory a repository with a commit, and switches to a store that is a copy of it. $1 lists the
# .gitattributes files, which apply to the commit and not to the store. Without any, each file is read only once.
import_plain_directory() {
  local tree
  initialize_repository
  echo "$raw_attributes" >.git/info/attributes
  stage_into_packs
  tree=$(git write-tree)
  cp -R .git/. "$store"
  echo "$tree" >"$store/start"
  : >.git/info/attributes
  [ -z "$1" ] || git add --update --renormalize
  commit_starting_state
  export GIT_DIR=$store
}

# Prints the directories in the tree that are repositories of their own, such as submodules, unless git ignores them.
list_nested_repositories() {
  local path
  while IFS= read -r path; do
    [[ $path != ./?*/.git ]] || GIT_LITERAL_PATHSPECS=0 git check-ignore -q "${path%/.git}" || echo "${path%/.git}"
  done <<<"$1"
}

# Prints the files that such a repository tracks, which its own rules may ignore, and purges it, unless it was purged
# as a submodule.
purge_nested_repository() {
  local file
  { GIT_DIR=$1/.git GIT_WORK_TREE=$1 git ls-files -z || true; } | while IFS= read -r -d '' file; do
    if [ -f "$1/$file" ] || [ -L "$1/$file" ]; then printf '%s\0' "$1/$file"; fi
  done
  [ ! -d "$1/.git" ] || [ -L "$1/.git" ] || purge_future_commits "$PWD/$1/.git"
}

# The store has just read every file. With its cached file status, the model's first `git diff` need not do so again.
share_index() {
  cp "$store/index" .git/index
  GIT_DIR=$PWD/.git git -c submodule.recurse=false read-tree --reset HEAD
}

# Purges the git directories in the tree, and switches to a store that holds the tree. $1 is the output of list_git_paths.
import_repositories() {
  local git_paths=$1 head nested directory ignored='' had_repository=''
  [ ! -d .git ] || had_repository=yes
  purge_other_git_directories "$git_paths"
  ensure_repository
  [ -z "$had_repository" ] || purge_future_commits "$GIT_DIR"
  head=$(git rev-parse HEAD)
  create_object_store
  cp -R .git/objects "$store"
  [ ! -f .git/info/exclude ] || ignored=$(<.git/info/exclude)
  printf '%s\n' "$ignored" "${caches[@]}" >"$store/info/exclude"
  git read-tree "$head"
  nested=$(list_nested_repositories "$git_paths")
  # The store holds a submodule's files in place of its commit, so that edits to them are in the patch.
  [ -z "$had_repository" ] || git ls-files -s | sed -n 's/^160000/0/p' | git update-index --index-info
  if [ -n "$nested" ]; then
    echo "$nested" >"$store/nested"
    while IFS= read -r directory; do purge_nested_repository "$directory"; done <<<"$nested" | git update-index --add -z --stdin
  fi
  stage_tree
  stage_nested_repositories
  git write-tree >"$store/start"
  [ -z "$had_repository" ] || share_index
}

# Prints `plain` if the checkout was a plain directory.
save_starting_tree() {
  local git_paths
  git_paths=$(list_git_paths)
  if is_plain_directory "$git_paths"; then
    import_plain_directory "$git_paths"
    printf plain
  else
    import_repositories "$git_paths"
  fi
  # What is ignored now stays ignored, even if the model edits .gitignore. With `matching`, a directory is listed
  # only if it is ignored itself, and not because all that it holds so far is.
  git status --porcelain -z --ignored=matching --no-renames | sed -zn 's/[][*?\\]/\\&/g; s|^!! |/|p' | tr '\0' '\n' >"$store/ignored"
  printf '%s\n' "$(<"$store/ignored")" $packages >>"$store/info/exclude"
}

diff_from_start() {
  git diff-index --cached -M100% "$@" "$(<"$store/start")"
}

# Stages the tree as the agent left it. Prints the paths that git could not have read: those without read
# permission, which get it, and special files such as FIFOs, which are removed.
stage_final_tree() {
  export GIT_DIR=$store
  find . -name .git -prune -o \( -type f ! -perm -400 -o -type d ! -perm -500 \) -print -exec chmod u+rX {} \; \
    -o ! -type f ! -type d ! -type l -print -exec rm -f {} +
  stage_tree
  stage_nested_repositories
}

# Removes the paths in $1, one to a line as git quotes them, from the index, and prints them.
unstage_paths() {
  [ -n "$1" ] || return 0
  git update-index --force-remove --stdin <<<"$1"
  echo "$1"
}

# Prints the paths that changed, a NUL, and the patch.
print_staged_patch() {
  export GIT_DIR=$store
  diff_from_start --name-only -z --no-renames | tr '\0' '\n'
  printf '\0'
  diff_from_start -p --binary
}

# Prints the unreadable paths and the new binaries, which are left out, each list with a NUL, and then the above.
print_patch() {
  local binaries
  stage_final_tree
  printf '\0'
  binaries=$(git -c core.quotePath=false diff-index --cached -M100% --numstat --diff-filter=A "$(<"$store/start")" | sed -n $'s/^-\t-\t//p')
  unstage_paths "$binaries"
  printf '\0'
  print_staged_patch
}

# Leaves out the largest new files, until the others fit in 8 MiB, and prints their paths.
drop_large_files() {
  export GIT_DIR=$store
  local size path total=0 large
  large=$(diff_from_start --raw --diff-filter=A | sed -E $'s/^:[0-7]+ [0-7]+ [0-9a-f]+ ([0-9a-f]+) A\t/\\1 /' |
    git cat-file --batch-check='%(objectsize) %(rest)' | sort -n | while read -r size path; do
    # Each file also has a header in the patch.
    total=$((total + size + 3 * ${#path} + 100))
    [ $total -le $((8 << 20)) ] || echo "$path"
  done)
  unstage_paths "$large"
}

# The staged patch with every file as a binary hunk, which is plain ASCII.
print_binary_patch() {
  export GIT_DIR=$store
  echo '* -diff' >>"$store/info/attributes"
  diff_from_start -p --binary
}

# Prints a patch that creates the starting version of each file that the staged patch changes or deletes.
print_preimage() {
  export GIT_DIR=$store
  local empty_tree
  echo '* -diff' >>"$store/info/attributes"
  empty_tree=$(git mktree </dev/null)
  diff_from_start --no-renames --raw --diff-filter=a | sed -E 's/^:([0-7]+) [0-7]+ ([0-9a-f]+) [0-9a-f]+ [A-Z]/\1 \2/' |
    GIT_INDEX_FILE=$store/preimage git update-index --index-info
  GIT_INDEX_FILE=$store/preimage git diff-index --cached -p --binary "$empty_tree"
}

# Prints each of the lines on stdin that occurs in the starting tree.
search_starting_tree() {
  { GIT_DIR=$store git grep -ahoF -f - "$(<"$store/start")" || [ $? = 1 ]; } | sort -u
}

# Writes the files of the preimage on stdin over those in the checkout.
restore_preimage() {
  export GIT_DIR=$store GIT_INDEX_FILE=$store/preimage
  git apply --cached --whitespace=nowarn
  git checkout-index -af
}

# Prints every change so far, binaries included.
print_snapshot() {
  stage_final_tree >/dev/null
  print_binary_patch
}

# Makes the tree equal to the starting tree plus the snapshot on stdin. If that does not apply, nothing changes.
restore_snapshot() {
  export GIT_DIR=$store
  local snapshot tree
  snapshot=$(cat)
  GIT_INDEX_FILE=$store/snapshot git read-tree "$(<"$store/start")"
  [ -z "$snapshot" ] || printf '%s\n\n' "$snapshot" | GIT_INDEX_FILE=$store/snapshot git apply --cached --whitespace=nowarn
  tree=$(GIT_INDEX_FILE=$store/snapshot git write-tree)
  stage_final_tree
  git read-tree --reset -u "$tree"
}

# Tests may use git, so their copy is a repository too.
prepare_grading() {
  local git_paths
  if [ ! -e .git ] && git_paths=$(list_git_paths) && is_plain_directory "$git_paths"; then
    import_plain_directory "$git_paths"
  else
    ensure_repository
    create_object_store
  fi
}

# Applies the patch on stdin, byte for byte.
apply_patch() {
  GIT_DIR=$store git apply --whitespace=nowarn
}

# Applies the first of a solution's variants that fits: as its author's git would, with line endings converted, or
# else byte for byte.
apply_solution() {
  local directory variant
  for directory in "$PWD/.git" "$store"; do
    for variant in "$state"/solution/*; do
      GIT_DIR=$directory git apply --whitespace=nowarn "$variant" && return
    done
  done
}
