//! `--gpu`, on a machine whose `/proc/driver` and `/dev` are made up.

use std::process::Command;

use super::client::{Client, HOLD, lease, status, try_once};
use crate::sandbox::{Run, Sandbox, eventually, isolated};

const CARDS: [(&str, &str, u32); 2] =
    [("0000:0a:00.0", "GPU-aaaa-1", 3), ("0000:c1:00.0", "GPU-bbbb-2", 0)];

/// `inner`, where the driver lists the first `count` of `CARDS`.
fn with_cards(sandbox: &Sandbox, count: usize, inner: &Command) -> Command {
    let mut command = sandbox.command("bwrap");
    command.args(["--bind", "/", "/", "--dev", "/dev", "--tmpfs", "/proc/driver"]);
    for (bus, uuid, minor) in &CARDS[..count] {
        let information =
            sandbox.write(bus, format!("GPU UUID: \t {uuid}\nDevice Minor: \t {minor}\n"));
        command.arg("--ro-bind").arg(information);
        command.arg(format!("/proc/driver/nvidia/gpus/{bus}/information"));
        command.args(["--dev-bind", "/dev/null", &format!("/dev/nvidia{minor}")]);
    }
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.arg(inner.get_program()).args(inner.get_args());
    command
}

fn on_gpu(sandbox: &Sandbox, cards: &str) -> Command {
    let flags = format!("--gpu {cards} --wait-timeout 0");
    with_cards(sandbox, 2, &lease(sandbox, &flags, "echo {replica} $CUDA_VISIBLE_DEVICES"))
}

#[test]
fn a_card_is_booked_once_whatever_it_is_called() {
    isolated(|| {
        let sandbox = Sandbox::new();
        assert_eq!(on_gpu(&sandbox, "auto").run().ok().stdout, "0 GPU-aaaa-1\n");
        let mut holder =
            Client::start(&mut with_cards(&sandbox, 2, &lease(&sandbox, "--gpu 0", HOLD)));
        assert_eq!(holder.line(), "0");
        for name in ["0", "GPU-aaaa-1", "GPU-a"] {
            on_gpu(&sandbox, name).run().exits(75);
        }
        try_once(&sandbox, "--slot GPU-aaaa-1").exits(75);
        for cards in ["auto", "0,1"] {
            assert_eq!(on_gpu(&sandbox, cards).run().ok().stdout, "1 GPU-bbbb-2\n");
        }
    });
}

#[test]
fn auto_keeps_to_the_cards_that_the_caller_was_given() {
    let sandbox = Sandbox::new();
    let ran = on_gpu(&sandbox, "auto").env("CUDA_VISIBLE_DEVICES", "1").run().ok();
    assert_eq!(ran.stdout, "1 GPU-bbbb-2\n");
}

#[test]
fn a_missing_card_is_named() {
    let sandbox = Sandbox::new();
    on_gpu(&sandbox, "0,7").run().exits(2).says("`7`").says("1 (GPU-bbbb-2)");
    with_cards(&sandbox, 0, &lease(&sandbox, "--gpu auto", "true"))
        .run()
        .exits(1)
        .says("nvidia-smi");
}

#[test]
fn a_configured_slot_waits_for_both_its_name_and_its_card() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.repo("repo", &[]);
        sandbox.script(
            "bin/mine-worker",
            &format!("echo >{}/holding; sleep 1000", sandbox.root.display()),
        );
        sandbox.config("[slots]\nfast = { gpu = 0 }\n[worker.mine]\nslots = { one = 'fast' }");
        let task = |flags: &[&str]| {
            let mut task =
                sandbox.weir(&["task", "run", "--repo=repo", "--worker=mine", "--prompt=x"]);
            with_cards(&sandbox, 2, task.args(flags))
        };
        for other_name in ["--slot fast", "--slot GPU-aaaa-1"] {
            let holder = Client::holding(&sandbox, other_name);
            task(&["--wait-timeout=0"]).run().exits(75);
            holder.finish();
        }

        let holder = Client::holding(&sandbox, "--slot GPU-aaaa-1");
        let _task = Client::start(&mut task(&[]));
        eventually("the task queues", || status(&sandbox)["queue"][0]["slots"][0] == "fast");
        holder.finish();
        eventually("the worker runs", || sandbox.root.join("holding").exists());
        try_once(&sandbox, "--slot fast").exits(75);
        on_gpu(&sandbox, "0").run().exits(75);
        on_gpu(&sandbox, "1").run().ok();
    });
}
