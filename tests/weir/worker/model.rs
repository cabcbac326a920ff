//! A scripted model server that speaks each agent's protocol. Start it only inside `isolated`.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::SystemTime;

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

/// Holds every word that a careless reader of the output would take for a failure.
pub const ANSWER: &str = "Done. No 429, 401, RESOURCE_EXHAUSTED or quota is left.";
pub const RESET_SECS: u64 = 7200;

#[derive(Clone, Copy)]
pub enum Script {
    /// Has the agent's shell tool run this, then answers.
    Run(&'static str),
    /// Has it run `true`, for ever.
    Loop,
    Answer,
    Quota,
    Unauthorized,
    Overflow,
    /// One bare 429, then as `Run`.
    Hiccup(&'static str),
}

#[derive(Clone, Copy)]
enum Protocol {
    Chat,
    Responses,
    Messages,
    Gemini,
}

pub struct Model {
    /// Without a path.
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Model {
    pub fn start(script: Script) -> Self {
        let server = Server::http("127.0.0.1:0").unwrap();
        let model =
            Self { url: format!("http://{}", server.server_addr()), requests: Arc::default() };
        let requests = model.requests.clone();
        thread::spawn(move || {
            server.incoming_requests().for_each(|it| serve(it, script, &requests))
        });
        model
    }

    /// Each request for a completion: its headers, then its body.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(mut request: Request, script: Script, requests: &Mutex<Vec<String>>) {
    let endings = [
        ("/chat/completions", Protocol::Chat),
        ("/responses", Protocol::Responses),
        ("/messages", Protocol::Messages),
        (":streamGenerateContent", Protocol::Gemini),
    ];
    let path = request.url().split('?').next().unwrap().to_owned();
    let Some((_, protocol)) = endings.into_iter().find(|(ending, _)| path.ends_with(ending)) else {
        return drop(request.respond(Response::empty(404)));
    };
    let mut seen: String = request.headers().iter().map(|header| format!("{header}\n")).collect();
    request.as_reader().read_to_string(&mut seen).unwrap();
    let has_run = seen.contains("call_1") || seen.contains("functionResponse");
    let mut requests = requests.lock().unwrap();
    requests.push(seen);
    let call = format!("call_{}", if let Script::Loop = script { requests.len() } else { 1 });
    let response = match script {
        Script::Hiccup(_) if requests.len() == 1 => {
            refusal(429, json!({ "code": 429, "message": "Too many requests" }))
        }
        Script::Run(line) | Script::Hiccup(line) if !has_run => {
            reply(protocol, Some((&call, line)))
        }
        Script::Loop => reply(protocol, Some((&call, "true"))),
        Script::Run(_) | Script::Hiccup(_) | Script::Answer => reply(protocol, None),
        Script::Quota => quota(protocol),
        Script::Overflow => refusal(400, overflow(protocol)),
        Script::Unauthorized => refusal(401, json!({ "code": 401, "message": "Who are you?" })),
    };
    // An agent that was stopped does not wait for it.
    let _ = request.respond(response);
}

type Reply = Response<std::io::Cursor<Vec<u8>>>;

fn header(name: &str, value: impl ToString) -> Header {
    Header::from_bytes(name, value.to_string()).unwrap()
}

fn refusal(status: u16, error: Value) -> Reply {
    Response::from_string(json!({ "type": "error", "error": error }).to_string())
        .with_status_code(status)
        .with_header(header("Content-Type", "application/json"))
}

fn quota(protocol: Protocol) -> Reply {
    let resets_at = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + RESET_SECS;
    let error = match protocol {
        Protocol::Chat => {
            json!({ "type": "insufficient_quota", "message": "You exceeded your current quota." })
        }
        Protocol::Responses => json!({ "type": "usage_limit_reached", "resets_at": resets_at }),
        Protocol::Messages => json!({ "type": "rate_limit_error", "message": "Limit reached." }),
        Protocol::Gemini => json!({
            "code": 429, "status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota.",
            "details": [{
                "@type": "type.googleapis.com/google.rpc.RetryInfo",
                "retryDelay": format!("{RESET_SECS}s"),
            }],
        }),
    };
    refusal(429, error)
        .with_header(header("Retry-After", RESET_SECS))
        .with_header(header("anthropic-ratelimit-unified-status", "rejected"))
        .with_header(header("anthropic-ratelimit-unified-representative-claim", "five_hour"))
        .with_header(header("anthropic-ratelimit-unified-reset", resets_at))
}

fn overflow(protocol: Protocol) -> Value {
    match protocol {
        Protocol::Chat => json!({
            "type": "exceed_context_size_error",
            "message": "request (9000 tokens) exceeds the available context size (8192 tokens)",
        }),
        Protocol::Responses => json!({ "code": "context_length_exceeded", "message": "Too long." }),
        Protocol::Messages => json!({
            "type": "invalid_request_error",
            "message": "prompt is too long: 210000 tokens > 200000 maximum",
        }),
        Protocol::Gemini => json!({
            "code": 400, "status": "INVALID_ARGUMENT",
            "message": "The input token count (1200000) exceeds the maximum number of tokens allowed.",
        }),
    }
}

/// A tool call's id and shell line.
type Call<'a> = Option<(&'a str, &'a str)>;

/// In every protocol it reads 100 tokens, 40 from the cache, and writes 10, 6 of them reasoning.
fn reply(protocol: Protocol, call: Call) -> Reply {
    let events = match protocol {
        Protocol::Chat => chat(call),
        Protocol::Responses => responses(call),
        Protocol::Messages => messages(call),
        Protocol::Gemini => gemini(call),
    };
    let frame = |event: &Value| {
        let name = event["type"].as_str().map(|name| format!("event: {name}\n"));
        format!("{}data: {event}\n\n", name.unwrap_or_default())
    };
    Response::from_string(events.iter().map(frame).collect::<String>())
        .with_header(header("Content-Type", "text/event-stream"))
}

fn chat(call: Call) -> Vec<Value> {
    let delta = call.map_or(json!({ "role": "assistant", "content": ANSWER }), |(id, line)| {
        let arguments = json!({ "command": line, "description": "Edit" }).to_string();
        let function = json!({ "name": "bash", "arguments": arguments });
        let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
        json!({ "role": "assistant", "tool_calls": [call] })
    });
    let finish = if call.is_some() { "tool_calls" } else { "stop" };
    let usage = json!({
        "prompt_tokens": 100, "prompt_tokens_details": { "cached_tokens": 40 },
        "completion_tokens": 10, "completion_tokens_details": { "reasoning_tokens": 6 },
    });
    vec![
        json!({ "choices": [{ "index": 0, "delta": delta }] }),
        json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish }], "usage": usage }),
    ]
}

fn responses(call: Call) -> Vec<Value> {
    let content = json!([{ "type": "output_text", "text": ANSWER }]);
    let message = json!({ "type": "message", "role": "assistant", "id": "m", "content": content });
    let item = call.map_or(message, |(id, line)| {
        let arguments = json!({ "cmd": line }).to_string();
        json!({ "type": "function_call", "call_id": id, "name": "exec_command", "arguments": arguments })
    });
    let usage = json!({
        "input_tokens": 100, "input_tokens_details": { "cached_tokens": 40 },
        "output_tokens": 10, "output_tokens_details": { "reasoning_tokens": 6 }, "total_tokens": 110,
    });
    vec![
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "r", "usage": usage } }),
    ]
}

fn messages(call: Call) -> Vec<Value> {
    let (block, delta, stop) = match call {
        Some((id, line)) => (
            json!({ "type": "tool_use", "id": id, "name": "Bash", "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": json!({ "command": line }).to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": ANSWER }),
            "end_turn",
        ),
    };
    let message = json!({
        "id": format!("msg_{}", fastrand::u64(..)), "type": "message", "role": "assistant",
        "model": "scripted", "content": [],
        "usage": { "input_tokens": 50, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 40 },
    });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": 10 } }),
        json!({ "type": "message_stop" }),
    ]
}

fn gemini(call: Call) -> Vec<Value> {
    let part = call.map_or(json!({ "text": ANSWER }), |(_, line)| {
        json!({ "functionCall": { "name": "run_shell_command", "args": { "command": line } } })
    });
    vec![json!({
        "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }],
        "usageMetadata": {
            "promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 4,
            "thoughtsTokenCount": 6, "totalTokenCount": 110,
        },
    })]
}
