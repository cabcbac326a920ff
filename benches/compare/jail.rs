//! Starting a jail, beside bubblewrap alone.

use std::process::Command;

use serde_json::json;

use crate::measure::{Target, compare, side_by_side, time};
use crate::sandbox::{Sandbox, WEIR};

const ROUNDS: usize = 200;

/// The least that confines a command: the system, the folder, and every namespace.
const BARE: &str = "--unshare-all --die-with-parent --new-session --ro-bind /usr /usr \
    --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
    --proc /proc --dev /dev --tmpfs /tmp";

pub fn run() {
    let sandbox = Sandbox::new();
    let workdir = sandbox.repo("work", &[("file", "")]);
    let mut bare = Command::new("bwrap");
    bare.args(BARE.split_whitespace()).arg("--bind").args([&workdir, &workdir]).arg("true");
    let cases = [
        ("jail: start, system only", json!({"workdir": workdir})),
        (
            "jail: start, with this user's toolchains",
            json!({"workdir": workdir, "toolchains": true}),
        ),
        (
            "jail: start, with toolchains and the relay",
            json!({"workdir": workdir, "toolchains": true, "network": {"allow_hosts": ["a.test"]}}),
        ),
    ];
    for (case, spec) in cases {
        let mut weir = Command::new(WEIR);
        weir.env("WEIR_JAIL_SPEC", sandbox.write("spec.json", spec.to_string()));
        weir.arg("jail").arg(&workdir).args(["--", "true"]);
        let [weir, bare] = side_by_side(ROUNDS, [&mut || time(&mut weir), &mut || time(&mut bare)]);
        compare(case, weir, "bare bwrap", bare, Target::None);
    }
}
