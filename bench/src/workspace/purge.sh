# shellcheck shell=bash
# Keeps only the objects of HEAD's history and its tags in a git directory. Any other could be the fix.
purge_future_commits() {
  local -x GIT_DIR=$1
  local head branch tags partial pack module
  # Status 1 is a branch with no commit yet, which has no history to keep. Any other is no repository.
  head=$(git rev-parse -q --verify HEAD) || [ $? = 1 ] || return 0
  branch=$(git symbolic-ref -q HEAD || true)
  tags=$([ -z "$head" ] || git for-each-ref --merged HEAD --format='%(objectname) %(refname)' refs/tags)
  mkdir -p "$1/past/pack"
  # A partial clone lacks old files, and says so with a marker beside its packs.
  partial=$(compgen -G "$1/objects/pack/*.promisor" || true)
  pack=$(printf '%s\n' "$head" ${tags:+"$tags"} | cut -d' ' -f1 |
    git pack-objects -q --revs ${partial:+--missing=allow-any} "$1/past/pack/pack")
  [ -z "$partial" ] || : >"$1/past/pack/pack-$pack.promisor"
  # The references are written anew below, as plain files.
  [ ! -d "$1/reftable" ] || git config --unset extensions.refStorage
  find "$1" -mindepth 1 -maxdepth 1 ! -name past ! -name 'config*' ! -name info ! -name shallow ! -name modules \
    -exec rm -rf {} +
  rm -f "$1/info/refs"
  mv "$1/past" "$1/objects"
  mkdir "$1/refs"
  echo "${branch:+ref: }${branch:-$head}" >"$1/HEAD"
  printf '%s\n' "${head:+$head $branch}" "$tags" | { grep ' refs/' || true; } >"$1/packed-refs"
  git read-tree "${head:---empty}"
  [ -d "$1/modules" ] || return 0
  # A submodule that is not checked out may belong to a later commit.
  find "$1/modules" -type d -exec test -f {}/HEAD \; -prune -print | while IFS= read -r module; do
    if (cd "$module" && [ -e "$(GIT_DIR=$module git config core.worktree)/.git" ]); then
      purge_future_commits "$module"
    else
      rm -rf "$module"
    fi
  done
}

# Succeeds if the git directory $1 holds at least half of a sample of the checkout's distinct files.
holds_checkout_files() {
  local listing
  listing=$({ find . \( -name .git -o -path "$1" \) -prune -o -type f ! -empty ! -name $'*\n*' -print || true; } | sed -n 1,200p |
    GIT_DIR=$1 git hash-object --no-filters --stdin-paths | sort -u | GIT_DIR=$1 git cat-file --batch-check) || return
  [ $(($(grep -c ' blob ' <<<"$listing") * 2)) -ge "$(grep -c '' <<<"$listing")" ]
}

# Handles the git directories that no other step purges: bare ones, those kept apart from their files, and those of
# ignored clones. $1 lists the paths named .git or HEAD. One that the checkout tracks is a part of its past.
purge_other_git_directories() {
  local path directory head='' linked_directories=$'\n'
  while IFS= read -r path; do
    [[ $path == */.git && -f $path ]] || continue
    directory=$(cd "${path%/.git}" && GIT_DIR=.git git rev-parse --absolute-git-dir) || continue
    linked_directories+=$directory$'\n'
  done <<<"$1"
  while IFS= read -r path; do
    directory=${path%/HEAD}
    [[ $directory != . && $directory != ./.git && ! -L $directory && -d $directory/objects && -d $directory/refs ]] || continue
    if [ -d .git ]; then
      [ -z "$(git ls-files -- "$directory/HEAD")" ] || continue
      head=$(git rev-parse -q --verify HEAD) || true
    fi
    if [[ $linked_directories == *$'\n'"$(cd "$directory" && pwd -P)"$'\n'* ]]; then
      purge_future_commits "$PWD/$directory"
    elif [[ $directory == */.git ]] && ! { [ -d .git ] && GIT_LITERAL_PATHSPECS=0 git check-ignore -q "${directory%/.git}"; }; then
      continue
    elif [ -n "$head" ] && GIT_DIR=$directory git cat-file -e "$head"; then
      # It is a copy of the checkout's repository, and its own HEAD may be the fix.
      GIT_DIR=$directory git update-ref HEAD "$head"
      purge_future_commits "$PWD/$directory"
    elif holds_checkout_files "$directory"; then
      echo "the repository $directory has versions of the task's files, and so may hold the fix; remove it" >&2
      return 1
    fi
  done <<<"$1"
}
