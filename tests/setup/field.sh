#!/bin/sh
# Three real projects, as target/tools/field/{rust,python,node}/project, and what their tests need.
set -eu
. tests/setup/lib
apt_install python3-venv

# rust CRATE VERSION DEPENDENCY VERSION: both archives stay, for a registry to serve.
rust() {
    printf '[workspace]\n[package]\nname = "all"\nedition = "2021"\n[lib]\npath = "none"\n[dependencies]\n%s = "=%s"\n%s = "=%s"\n' "$@" >Cargo.toml
    cargo fetch --quiet
    for crate in "$1-$2" "$3-$4"; do
        cp "$(find "${CARGO_HOME:-$HOME/.cargo}/registry/cache" -name "$crate.crate" | head -1)" .
    done
    unpack "$1-$2.crate"
}

# python PROJECT WHEEL...
python() {
    /usr/bin/python3 -m venv pip
    project=$1
    shift
    pip/bin/pip download --quiet --no-deps --no-binary "${project%==*}" "$project"
    pip/bin/pip download --quiet --dest wheels "$@"
    unpack ./*.tar.gz
}

node() {
    npm pack --silent "$1" >/dev/null
    unpack ./*.tgz
}

unpack() {
    mkdir project
    tar -xf "$1" -C project --strip-components=1 --no-same-owner
}

once field/rust rust unicase 2.7.0 version_check 0.9.5
once field/python python itsdangerous==2.2.0 pytest==8.3.5 freezegun==1.5.1 flit_core==3.12.0
npm_install field/vitest vitest@3.2.4 vite@6.3.5
npm_install field/typescript typescript@5.8.3
once field/node node zod@3.25.76
