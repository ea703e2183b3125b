#!/bin/sh
# Mirrors a small upstream, pushes a rename and a mode change, and prints the mail. No network.
set -eu
demo=$(mktemp -d)
trap 'rm -rf "$demo"' EXIT
cd "$demo"
unset MIRRORBOT_CONFIG
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_NAME="Demo Author" GIT_AUTHOR_EMAIL=author@example.org
export GIT_COMMITTER_NAME="Demo Author" GIT_COMMITTER_EMAIL=author@example.org

run() {
    echo "\$ $*"
    "$@"
}

git init -q --bare -b main hello.git
git init -q -b main work
printf '#!/bin/sh\n# Greets whoever runs it.\necho "Hello"\n' >work/hello.sh
git -C work add .
git -C work commit -q -m "Add a greeting"
git -C work push -q ../hello.git main

run mirrorbot init hello.git
run mirrorbot sync

mkdir work/bin
git -C work mv hello.sh bin/hello
printf '#!/bin/sh\n# Greets whoever runs it.\necho "Hello, world"\n' >work/bin/hello
chmod +x work/bin/hello
git -C work commit -q -a -m "Make the greeting a command"
run git -C work push -q ../hello.git main
run mirrorbot sync

echo
cat mirrorbot-data/maildir/new/*
