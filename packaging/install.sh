#!/bin/sh
# Installs weir under $DESTDIR$PREFIX, or removes it: from an unpacked release, or from a checkout.
set -eu
umask 022
prefix=${PREFIX:-/usr/local}
root=${DESTDIR:-}$prefix
tree=$(cd "$(dirname "$0")" && pwd)

fail() {
    echo "$0: $1" >&2
    exit "$2"
}

case $prefix in /*) ;; *) fail "PREFIX must be an absolute path" 2 ;; esac
case $* in
'') action=put_files ;;
--uninstall) action=remove_files ;;
*) fail "usage: [PREFIX=/usr/local] [DESTDIR=DIR] install.sh [--uninstall]" 2 ;;
esac

if [ ! -e "$tree/bin/weir" ]; then
    staged=$(mktemp -d)
    trap 'rm -rf "$staged"' EXIT
    "$tree/stage" "$staged"
    tree=$staged
fi

shared_files() {
    (cd "$tree" && find share -type f)
}

put_files() {
    # By a rename, so that a task which starts meanwhile finds one version or the other.
    install -D "$tree/bin/weir" "$root/bin/.weir.new" ||
        fail "cannot write to $root; use sudo, or PREFIX=\$HOME/.local" 1
    mv -f "$root/bin/.weir.new" "$root/bin/weir"
    "$root/bin/weir" links install "$root/bin" >/dev/null
    shared_files | while read -r file; do
        install -D -m 644 "$tree/$file" "$root/$file"
    done
    program=$(printf '%s\n' "$prefix/bin/weir" | sed 's/[\\&|]/\\&/g; s/%/%%/g')
    sed -i "s|/usr/local/bin/weir|$program|" "$root/share/systemd/user/weir-supervisor.service"
    echo "installed $root/bin/weir; check this machine with: weir validate --deep"
}

remove_files() {
    [ -e "$root/bin/weir" ] || fail "there is no $root/bin/weir; give the PREFIX that it has" 1
    "$root/bin/weir" links remove "$root/bin" >/dev/null
    shared_files | while read -r file; do
        rm -f "$root/$file"
    done
    rm -rf "$root/bin/weir" "$root/share/weir/apparmor" "$root/share/doc/weir"
    # Under ~/.local, this is also where the user's worktrees are.
    rmdir "$root/share/weir" 2>/dev/null || true
    echo "removed weir from $root; your config, records and worktrees stay"
}

$action
