#!/bin/sh
# What the jail's tests run inside it, and Debian 12's first bubblewrap, which has no overlays.
set -eu
. tests/setup/lib
apt_install curl python3-venv

unpack() {
    apt-get download -qq "$1" 2>/dev/null || { as_root apt-get update -qq && apt-get download -qq "$1"; }
    dpkg-deb --extract ./*.deb .
}
once bwrap-old unpack bubblewrap=0.8.0-2+deb12u1
