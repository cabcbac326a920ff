#!/bin/sh
# What the jail's tests run inside it, and Debian 12's first bubblewrap, which has no overlays.
set -eu
. tests/setup/lib
apt_install curl python3-venv

once bwrap-old apt_unpack bubblewrap=0.8.0-2+deb12u1
