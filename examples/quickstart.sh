#!/bin/sh
# Builds weir and runs one real task, with no config and no model:
# a codemod on a scratch repository, with that repository's test as the check.
set -eu
cd "$(dirname "$0")/.."

if ! command -v bwrap >/dev/null; then
    echo "weir's jail needs bubblewrap, which is missing: installing it now."
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    if command -v apt-get >/dev/null; then
        $sudo apt-get update -qq
        $sudo apt-get install -qq -y bubblewrap >/dev/null
    elif command -v dnf >/dev/null; then
        $sudo dnf install -y bubblewrap
    elif command -v pacman >/dev/null; then
        $sudo pacman -S --noconfirm bubblewrap
    else
        echo "Install bubblewrap with your package manager, then run this again." >&2
        exit 1
    fi
fi

# Set WEIR to try a binary that is already built.
if [ -z "${WEIR-}" ]; then
    cargo build --release --locked
    WEIR=$(realpath "${CARGO_TARGET_DIR:-target}/release/weir")
fi

# Everything from here on, weir's own state too, goes with this folder.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export WEIR_STATE_DIR="$scratch/state" XDG_DATA_HOME="$scratch/data"

git init -q "$scratch/demo"
cd "$scratch/demo"
cat >greet.sh <<'END'
say_hi() { echo "Hello, $1!"; }
END
cat >main.sh <<'END'
. ./greet.sh
say_hi "$1"
END
cat >test.sh <<'END'
[ "$(sh main.sh world)" = "Hello, world!" ]
END
git add .
git -c user.name=demo -c user.email=demo@example.com -c commit.gpgsign=false commit -qm Greet

show() {
    printf '\n$ weir %s\n' "$1"
    eval "\"\$WEIR\" $1"
}
show "task run --worker shell --prompt 'sed -i s/say_hi/greet/ *.sh' --check-cmd 'sh test.sh'"
show "task show last --patch"
printf '\nweir is at %s\n' "$WEIR"
