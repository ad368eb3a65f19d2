#!/bin/sh
# The command that pip puts on PATH. It finds the program without Python, which would take longer to
# start than the program does.
self=$0
[ ! -L "$self" ] || self=$(readlink -f "$self")
bin=.
case $self in */*) bin=${self%/*} ;; esac
# The last is for pip install --target.
for site in "$bin"/../lib*/python3*/*-packages "$bin"/..; do
  [ ! -d "$site/holdfast_train-@PROJECT_VERSION@.dist-info" ] ||
    exec "$site/holdfast/_bin/holdfast" "$@"
done
echo "holdfast: holdfast-train @PROJECT_VERSION@ is not installed beside $self; install it again" >&2
exit 127
