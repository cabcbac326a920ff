//! Calls run side by side, and nothing outlives its call or the server.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::client::{Answer, Client, request, tool_call};
use crate::sandbox::{Run, Sandbox, eventually, isolated};

/// In a namespace of its own, every `sleep` is this test's.
fn sleepers(sandbox: &Sandbox) -> usize {
    sandbox.command("pgrep").args(["-x", "sleep"]).run().stdout.lines().count()
}

/// A call whose command has one child in a session of its own.
fn start_sleepers(sandbox: &Sandbox) -> Client {
    let mut client = Client::allowing(sandbox, "sh,echo", &["--timeout", "0"]);
    client.send(&tool_call(0, "run", json!({ "command": "sh -c 'setsid sleep 600 & sleep 600'" })));
    eventually("both sleep", || sleepers(sandbox) == 2);
    client
}

fn cancel(id: u32) -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } })
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[test]
fn a_cancelled_call_dies_and_gets_no_reply() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = start_sleepers(&sandbox);
        assert_eq!(client.ask(&request(1, "ping", json!({})))["result"], json!({}));
        assert_eq!(client.run("echo meanwhile").ok(), "meanwhile\n");
        client.send(&cancel(0));
        eventually("the tree dies", || sleepers(&sandbox) == 0);
        assert_eq!(client.run("echo after").ok(), "after\n");
        client.server.stdin = None;
        assert_eq!(client.receive(), None);
    });
}

#[test]
fn the_tree_is_gone_before_the_server_exits_however_it_is_asked_to() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let endings: [fn(&mut Client); 3] = [
            |client| client.server.stdin = None,
            |client| client.replies = None,
            |client| signal(client.server.id(), Signal::TERM),
        ];
        for end in endings {
            let mut client = start_sleepers(&sandbox);
            end(&mut client);
            eventually("the server exits", || client.server.try_wait().unwrap().is_some());
            assert_eq!(sleepers(&sandbox), 0);
        }
    });
}

#[test]
fn the_tree_dies_when_the_server_is_killed() {
    isolated(|| {
        let sandbox = Sandbox::new();
        start_sleepers(&sandbox).server.kill().unwrap();
        eventually("the tree dies", || sleepers(&sandbox) == 0);
    });
}

#[test]
fn a_killed_executor_costs_its_own_call_alone() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = start_sleepers(&sandbox);
        signal(client.processes()[1], Signal::KILL);
        Answer::from(&client.receive().unwrap()).fails_with("died");
        eventually("the tree dies", || sleepers(&sandbox) == 0);
        assert_eq!(client.run("echo alive").ok(), "alive\n");
    });
}

#[test]
fn what_a_command_leaves_behind_dies_with_its_call() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = Client::allowing(&sandbox, "sh", &[]);
        assert_eq!(client.run("sh -c 'setsid sleep 600 & echo done'").ok(), "done\n");
        let stubborn = json!({ "command": "sh -c 'trap \"\" TERM; setsid sleep 600 & sleep 600'", "timeout": 0.3 });
        assert!(client.call("run", stubborn).ok().contains("exit_code=-1"));
        assert_eq!(sleepers(&sandbox), 0);
    });
}

#[test]
fn calls_past_the_bound_wait_their_turn_and_can_be_cancelled_there() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = Client::allowing(&sandbox, "sleep,touch", &["--max-calls", "2"]);
        for (id, command) in
            (1..).zip(["sleep 600", "sleep 600", "touch cancelled", "touch waited"])
        {
            client.send(&tool_call(id, "run", json!({ "command": command })));
        }
        eventually("two run at once", || sleepers(&sandbox) == 2);
        client.send(&cancel(3));
        assert_eq!(client.ask(&request(5, "ping", json!({})))["id"], 5);
        assert!(!sandbox.root.join("waited").exists());
        assert_eq!(client.ask(&cancel(1))["id"], 4);
        assert!(sandbox.root.join("waited").exists() && !sandbox.root.join("cancelled").exists());
    });
}

#[test]
fn progress_goes_only_to_a_call_that_gave_a_token() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut client = start_sleepers(&sandbox);
        let mut call = tool_call(1, "run", json!({ "command": "sh -c 'sleep 600'" }));
        call["params"]["_meta"] = json!({ "progressToken": 0 });
        let (first, second) = (client.ask(&call), client.receive().unwrap());
        assert!([&first, &second].iter().all(|note| note["method"] == "notifications/progress"
            && note["params"]["progressToken"] == 0));
        assert!(first["params"]["progress"].as_f64() < second["params"]["progress"].as_f64());
    });
}

#[test]
fn a_call_stuck_in_a_filter_still_ends_at_its_timeout_or_cancellation() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mut random = fastrand::Rng::with_seed(7);
        sandbox
            .write("line", (0..2 << 20).map(|_| random.char('a'..='b')).collect::<String>() + "\n");
        // One search of this line takes minutes.
        let stuck = |timeout: u32| {
            let filters = json!([{ "type": "grep", "expr": "a[ab]{20000}[^ab]" }]);
            json!({ "command": "sh -c 'cat line; sleep 600'", "filters": filters, "timeout": timeout })
        };
        let mut client = Client::allowing(&sandbox, "sh", &[]);
        client.send(&tool_call(1, "run", stuck(0)));
        eventually("the line is sent", || sleepers(&sandbox) == 1);
        client.send(&cancel(1));
        let text = client.call("run", stuck(1)).text;
        assert!(text.contains("timed out"), "{text}");
        eventually("both trees die", || sleepers(&sandbox) == 0);
    });
}
