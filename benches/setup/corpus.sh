#!/bin/sh
# Two real source trees, each as a git repository: target/tools/corpus/{django,linux}.
set -eu
. tests/setup/lib

commit_all() {
    git init -q -b main
    echo .done >>.git/info/exclude
    git add -Af
    git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm sources
    git repack -adq --window=0
}

django() {
    "$tools/pip/bin/pip" download --quiet --no-deps --no-binary django "django==$1"
    tar -xf ./*.tar.gz --strip-components=1 --no-same-owner
    rm ./*.tar.gz
    commit_all
}

linux() {
    apt-get download -qq "linux-source-$1"
    dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/linux-source-$1.tar.xz" | tar -xJ --strip-components=1 --no-same-owner
    rm ./*.deb
    # Debian's packaging ignores the whole top level.
    sed -i '/^# Debian packaging/,$d' .gitignore
    commit_all
}

pip_install pip wheel==0.45.1
once corpus/django django 5.1
once corpus/linux linux 6.1
