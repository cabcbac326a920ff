//! A bare MCP client, which can also send what no real one would.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

pub struct Client {
    pub server: Child,
    pub replies: Option<BufReader<ChildStdout>>,
    last_id: u64,
}

#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub is_error: bool,
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub fn tool_call(id: impl Into<Value>, name: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({ "name": name, "arguments": arguments }))
}

pub fn initialize(revision: &str) -> Value {
    let client = json!({ "name": "test", "version": "1" });
    request(
        0,
        "initialize",
        json!({ "protocolVersion": revision, "capabilities": {}, "clientInfo": client }),
    )
}

impl Client {
    pub fn spawn(command: &mut Command) -> Client {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Client { replies: server.stdout.take().map(BufReader::new), server, last_id: 1000 }
    }

    pub fn connect(command: &mut Command) -> Client {
        let mut client = Client::spawn(command);
        assert!(client.ask(&initialize("2025-06-18"))["result"].is_object());
        client.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    pub fn allowing(sandbox: &Sandbox, allowlist: &str, flags: &[&str]) -> Client {
        Client::connect(sandbox.weir(&["mcp", "--run-allow", allowlist]).args(flags))
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.server.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, message: &Value) {
        self.send_bytes(format!("{message}\n").as_bytes());
    }

    /// None once the server has closed its stdout.
    pub fn receive(&mut self) -> Option<Value> {
        let line = self.replies.as_mut().unwrap().lines().next()?.unwrap();
        Some(serde_json::from_str(&line).unwrap())
    }

    pub fn ask(&mut self, message: &Value) -> Value {
        self.send(message);
        self.receive().expect("the server has gone")
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Answer {
        self.last_id += 1;
        let reply = self.ask(&tool_call(self.last_id, tool, arguments));
        assert_eq!(reply["id"], self.last_id, "{reply}");
        Answer::from(&reply)
    }

    pub fn run(&mut self, command: &str) -> Answer {
        self.call("run", json!({ "command": command }))
    }

    /// The server and all its descendants.
    pub fn processes(&self) -> Vec<u32> {
        let mut processes = vec![self.server.id()];
        let mut visited = 0;
        while let Some(pid) = processes.get(visited) {
            let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))
                .unwrap_or_default();
            processes
                .extend(children.split_whitespace().map(|child| child.parse::<u32>().unwrap()));
            visited += 1;
        }
        processes
    }

    /// The sum of a field of `smaps_rollup` over `processes`.
    pub fn memory_kib(&self, field: &str) -> u64 {
        let of_process = |pid| {
            let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
            rollup
                .lines()
                .find_map(|line| line.strip_prefix(field))?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        };
        self.processes().into_iter().filter_map(of_process).sum()
    }

    pub fn descriptors(&self) -> usize {
        let of_process =
            |pid| std::fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count);
        self.processes().into_iter().map(of_process).sum()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.replies = None;
        self.server.wait().unwrap();
    }
}

impl From<&Value> for Answer {
    fn from(reply: &Value) -> Answer {
        let content = reply["result"]["content"].as_array().unwrap_or_else(|| panic!("{reply}"));
        assert_eq!(content.len(), 1);
        Answer {
            text: content[0]["text"].as_str().unwrap().into(),
            is_error: reply["result"]["isError"] == true,
        }
    }
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(!self.is_error, "{}", self.text);
        self.text
    }

    #[track_caller]
    pub fn fails_with(self, expected: &str) -> String {
        assert!(
            self.is_error && self.text.contains(expected),
            "no error with {expected:?}: {self:?}"
        );
        self.text
    }
}
