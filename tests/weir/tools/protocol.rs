//! The five revisions, and messages that break their rules.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use super::client::{Answer, Client, initialize, request, tool_call};
use crate::sandbox::{Run, Sandbox, WEIR};

fn unopened(sandbox: &Sandbox) -> Client {
    Client::spawn(&mut sandbox.weir(&["--run-allow", "echo,git:log"]))
}

fn stateless(mut request: Value, revision: &str) -> Value {
    request["params"]["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {} });
    request
}

#[test]
fn initialize_echoes_a_known_revision_and_never_offers_the_stateless_one() {
    let sandbox = Sandbox::new();
    let known = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
        .map(|revision| (revision, revision));
    for (asked, offered) in
        known.into_iter().chain([("2026-07-28", "2025-11-25"), ("1999-01-01", "2025-11-25")])
    {
        let mut client = unopened(&sandbox);
        let reply = client.ask(&initialize(asked));
        assert_eq!(
            (&reply["id"], &reply["result"]["protocolVersion"]),
            (&json!(0), &json!(offered))
        );
        assert_eq!(client.run("echo hi").ok(), "hi\n");
    }
}

#[test]
fn the_stateless_revision_needs_no_handshake_but_needs_its_metadata() {
    let sandbox = Sandbox::new();
    let mut client = unopened(&sandbox);
    for method in ["server/discover", "tools/list"] {
        let result =
            client.ask(&stateless(request(1, method, json!({})), "2026-07-28"))["result"].take();
        assert!(
            result["resultType"] == "complete"
                && result["ttlMs"].is_u64()
                && result["cacheScope"] == "private",
            "{result}"
        );
        assert_eq!(client.ask(&request(1, method, json!({})))["error"]["code"], -32602);
    }
    let reply = client
        .ask(&stateless(tool_call("a", "run", json!({ "command": "echo hi" })), "2026-07-28"));
    assert_eq!(
        (Answer::from(&reply).ok().as_str(), &reply["result"]["resultType"]),
        ("hi\n", &json!("complete"))
    );
    let error =
        client.ask(&stateless(request(2, "tools/list", json!({})), "2030-01-01"))["error"].take();
    assert_eq!(
        (&error["code"], &error["data"]["requested"], &error["data"]["supported"][0]),
        (&json!(-32022), &json!("2030-01-01"), &json!("2026-07-28"))
    );
    let without_capabilities =
        json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } });
    assert_eq!(
        client.ask(&request(3, "tools/list", without_capabilities))["error"]["code"],
        -32602
    );
}

#[test]
fn there_are_two_tools_with_flat_schemas_and_the_allowlist_comes_first() {
    let sandbox = Sandbox::new();
    let tools = Client::allowing(&sandbox, "rg,git:log", &[]).ask(&request(
        1,
        "tools/list",
        json!({}),
    ))["result"]["tools"]
        .take();
    let listed: Vec<_> = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| (tool["name"].clone(), tool["annotations"]["readOnlyHint"].clone()))
        .collect();
    assert_eq!(listed, [(json!("run"), json!(false)), (json!("find"), json!(true))]);
    assert!(
        tools[0]["description"].as_str().unwrap().starts_with("Allowed commands: rg, git (log).")
    );
    let text = tools.to_string();
    assert!(["$ref", "oneOf", "anyOf", "\"type\":["].iter().all(|banned| !text.contains(banned)));
    assert_eq!(text.matches("\"array\"").count(), text.matches("\"items\"").count());
}

#[test]
fn a_bad_message_gets_its_error_and_the_server_goes_on() {
    let sandbox = Sandbox::new();
    let mut client = Client::allowing(&sandbox, "echo", &[]);
    let padding = "x".repeat(5 << 20);
    for (line, id, code) in [
        ("{not json".to_owned(), json!(null), -32700),
        ("[".repeat(100_000), json!(null), -32700),
        (
            r#"{"jsonrpc":"2.0","method":"ping","params":{"a":"\ud800"},"id":3}"#.into(),
            json!(3),
            -32700,
        ),
        ("42".into(), json!(null), -32600),
        (r#"{"id":4,"method":"ping"}"#.into(), json!(4), -32600),
        (request(Value::Null, "ping", json!({})).to_string(), json!(null), -32600),
        (json!([request(1, "ping", json!({}))]).to_string(), json!(null), -32600),
        (request("m", "resources/list", json!({})).to_string(), json!("m"), -32601),
        (tool_call(0, "shell", json!({})).to_string(), json!(0), -32602),
        (request(5, "tools/call", json!(7)).to_string(), json!(5), -32602),
        (tool_call(6, "run", json!({ "id": 1, "command": padding })).to_string(), json!(6), -32600),
        (
            json!({ "method": "ping", "params": { "id": 1, "x": padding }, "id": "last" })
                .to_string(),
            json!("last"),
            -32600,
        ),
    ] {
        client.send_bytes(format!("{line}\n").as_bytes());
        let reply = client.receive().unwrap();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(code)), "{reply}");
    }
    client.send(&json!({ "jsonrpc": "2.0", "method": "notifications/unknown" }));
    client.send(&json!({ "jsonrpc": "2.0", "id": 9, "result": {} }));
    assert_eq!(client.run("echo alive").ok(), "alive\n");
}

#[test]
fn a_batch_gets_one_array_in_the_revision_that_has_batches() {
    let sandbox = Sandbox::new();
    let mut client = unopened(&sandbox);
    client.ask(&initialize("2025-03-26"));
    let notification = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    client.send(&json!([notification]));
    let replies = client.ask(&json!([
        tool_call(1, "run", json!({ "command": "echo hi" })),
        notification,
        request(2, "ping", json!({})),
        3
    ]));
    let ids: Vec<_> = replies.as_array().unwrap().iter().map(|reply| reply["id"].clone()).collect();
    assert_eq!(ids, [json!(2), json!(null), json!(1)]);
    assert_eq!(client.ask(&json!([]))["error"]["code"], -32600);
}

#[test]
fn stdin_may_be_a_file_a_pipe_or_dev_null() {
    let sandbox = Sandbox::new();
    // More calls than the server reads ahead, saved as an editor on Windows would.
    let calls = (1..=300).map(|id| {
        tool_call(id, "run", json!({ "command": format!("nope {}", "x".repeat(2000)) })).to_string()
    });
    let lines: Vec<_> = [format!("\u{feff}{}", initialize("2025-11-25")), String::new()]
        .into_iter()
        .chain(calls)
        .collect();
    let file = sandbox.write("requests", lines.join("\r\n"));
    let ran =
        sandbox.weir(&["mcp", "--run-allow", "echo"]).stdin(File::open(file).unwrap()).run().ok();
    assert_eq!(ran.stdout.matches("is not allowed").count(), 300);
    assert_eq!(
        sandbox.sh(
            &sandbox.root,
            &format!(
                "cat requests | {WEIR} --run-allow echo > replies; grep -c 'is not allowed' replies"
            )
        ),
        "300"
    );
    assert_eq!(sandbox.weir(&["mcp", "--run-allow", "echo"]).run().ok().stdout, "");
}

#[test]
fn stdio_may_be_one_socket_and_the_server_may_be_a_link() {
    let sandbox = Sandbox::new();
    let link = sandbox.root.join("weir-mcp");
    std::os::unix::fs::symlink(WEIR, &link).unwrap();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let ends = [theirs.try_clone().unwrap(), theirs].map(OwnedFd::from);
    let [input, output] = ends;
    let mut server = sandbox
        .command(link)
        .args(["--run-allow", "echo"])
        .stdin(input)
        .stdout(output)
        .spawn()
        .unwrap();
    writeln!(
        ours,
        "{}",
        stateless(tool_call(1, "run", json!({ "command": "echo hi" })), "2026-07-28")
    )
    .unwrap();
    assert!(BufReader::new(ours).lines().next().unwrap().unwrap().contains(r#""text":"hi\n""#));
    assert!(server.wait().unwrap().success());
}
