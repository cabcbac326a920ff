//! A runaway command ends its own jail. Each is bounded, should the jail fail to end it.

use serde_json::json;

use super::Jail;
use crate::sandbox::isolated;

fn limited(settings: &str) -> Jail {
    let jail = Jail::new();
    jail.config(&format!("[jail]\n{settings}"));
    jail
}

#[test]
fn a_fork_bomb_is_ended() {
    isolated(|| {
        let bomb = "import os, time\nfor _ in range(8):\n try: os.fork()\n except OSError: pass\ntime.sleep(60)";
        let jail = limited("max_processes = 32");
        jail.run(&format!("python3 -Sc '{bomb}'"))
            .exits(137)
            .says("32 processes")
            .says("max_processes");
        jail.output("for i in 1 2 3 4 5 6 7 8; do sleep 0.3 & done; wait");
    });
}

#[test]
fn threads_count_as_processes() {
    isolated(|| {
        let threads = "import threading, time\nfor _ in range(36): threading.Thread(target=time.sleep, args=[60]).start()";
        limited("max_processes = 32")
            .run(&format!("python3 -c '{threads}'"))
            .exits(137)
            .says("max_processes");
    });
}

#[test]
fn memory_is_counted_over_all_processes_and_shared_pages_once() {
    isolated(|| {
        let jail = limited("max_memory = '96 MiB'");
        let (fill, fork) = ("held = b\"x\" * (40 << 20)", "os.fork(); os.fork()");
        let python = |steps: String| format!("python3 -Sc 'import os, time; {steps}'");
        jail.output(&python(format!("{fill}; {fork}; time.sleep(0.6)")));
        jail.run(&python(format!("{fork}; {fill}; time.sleep(60)"))).exits(137).says("max_memory");
    });
}

#[test]
fn every_temporary_folder_is_bounded() {
    isolated(|| {
        for mut jail in Jail::on_both_bubblewraps() {
            jail.follow(json!({"limits": {"processes": 99, "memory": 1 << 30, "temp": 2 << 20}}));
            for folder in ["/tmp", "/dev/shm", "~"] {
                let ran = jail.run(&format!("head -c 8M /dev/zero > {folder}/big"));
                assert_ne!(ran.code, 0);
            }
            let hits = jail.reported("LimitHit");
            assert_eq!(hits.iter().filter(|hit| hit.to_string().contains("max_temp")).count(), 3);
        }
    });
}

#[test]
fn a_bubblewrap_that_cannot_size_a_folder_still_gets_the_limit() {
    isolated(|| {
        let jail = limited("max_temp = '2 MiB'");
        let like_0_6 =
            "case \" $* \" in *' --size '*) echo 'bwrap: Unknown option --size' >&2; exit 1; esac";
        jail.script("bin/bwrap", &format!("{like_0_6}\nexec /usr/bin/bwrap \"$@\""));
        jail.run("head -c 8M /dev/zero > /tmp/big; sleep 60").exits(137).says("max_temp");
    });
}

#[test]
fn a_size_without_a_unit_is_refused() {
    limited("max_memory = 8").run("true").exits(1).says("max_memory = \"8 GiB\"");
}
