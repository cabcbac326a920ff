//! What each message means, in the five revisions of the protocol. No input or output here.

use serde_json::{Map, Value, json};

use super::executor::ToolCall;
use super::framing::{Frame, MAX_MESSAGE_BYTES};
use super::tools::Tools;

/// Newest first. All but the first open with `initialize`.
const REVISIONS: [&str; 5] = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const REVISION_WITH_BATCHES: &str = "2025-03-26";
const MAX_BATCH: usize = 100;
/// The tools never change while a server runs, but the next server's may differ.
const CACHE_MS: u64 = 60_000;

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const SERVER_INFO_KEY: &str = "io.modelcontextprotocol/serverInfo";

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const UNSUPPORTED_VERSION: i32 = -32022;

pub enum Parsed {
    One(Action),
    Batch(Vec<Action>),
}

pub enum Action {
    Reply(Value),
    Call(Box<Caller>, ToolCall),
    Cancel(Value),
    Nothing,
}

/// Who waits for a result, and in what form.
pub struct Caller {
    pub id: Value,
    pub progress_token: Option<Value>,
    is_stateless: bool,
}

pub struct Session<'a> {
    tools: &'a Tools,
    /// What `initialize` agreed on.
    revision: Option<&'static str>,
}

/// A JSON-RPC error object.
type Fault = Value;

impl<'a> Session<'a> {
    pub fn new(tools: &'a Tools) -> Session<'a> {
        Session { tools, revision: None }
    }

    pub fn read(&mut self, frame: Frame) -> Parsed {
        let (id, fault) = match frame {
            Frame::Oversized { id } => (
                id,
                fault(
                    INVALID_REQUEST,
                    format!("the message is over the limit of {} MiB", MAX_MESSAGE_BYTES >> 20),
                ),
            ),
            Frame::Message(line) => match serde_json::from_slice(&line) {
                Err(error) => {
                    (id_of_unreadable(&line), fault(PARSE_ERROR, format!("not JSON: {error}")))
                }
                Ok(Value::Array(batch)) => match self.check_batch(batch.len()) {
                    Ok(()) => {
                        return Parsed::Batch(
                            batch.into_iter().map(|message| self.interpret(message)).collect(),
                        );
                    }
                    Err(fault) => (Value::Null, fault),
                },
                Ok(message) => return Parsed::One(self.interpret(message)),
            },
        };
        Parsed::One(refuse(id, fault))
    }

    fn check_batch(&self, length: usize) -> Result<(), Fault> {
        if self.revision != Some(REVISION_WITH_BATCHES) {
            Err(fault(
                INVALID_REQUEST,
                format!("batches exist only in revision {REVISION_WITH_BATCHES}"),
            ))
        } else if length == 0 || length > MAX_BATCH {
            Err(fault(INVALID_REQUEST, format!("a batch holds 1 to {MAX_BATCH} messages")))
        } else {
            Ok(())
        }
    }

    fn interpret(&mut self, message: Value) -> Action {
        let Value::Object(mut message) = message else {
            return refuse(Value::Null, fault(INVALID_REQUEST, "a message is a JSON object"));
        };
        let params = message.remove("params").unwrap_or_default();
        let id = message.remove("id");
        let method = message
            .get("method")
            .and_then(Value::as_str)
            .filter(|_| message.get("jsonrpc").is_some_and(|version| version == "2.0"));
        match (method, id) {
            (Some("notifications/cancelled"), None) => Action::Cancel(params["requestId"].clone()),
            (Some(_), None) => Action::Nothing,
            (Some(method), Some(id)) if is_id(&id) => {
                self.answer(id.clone(), method, params).unwrap_or_else(|fault| refuse(id, fault))
            }
            // Answering a response could go on for ever.
            (None, _) if is_response(&message) => Action::Nothing,
            (_, id) => refuse(
                id.filter(is_id).unwrap_or_default(),
                fault(
                    INVALID_REQUEST,
                    r#"a request has "jsonrpc":"2.0", a method, and a string or number as its id"#,
                ),
            ),
        }
    }

    fn answer(&mut self, id: Value, method: &str, params: Value) -> Result<Action, Fault> {
        let meta = &params["_meta"];
        let progress_token = Some(meta["progressToken"].clone()).filter(is_id);
        let is_stateless = match method {
            "initialize" => false,
            "ping" if meta[VERSION_KEY].is_null() => false,
            "ping" | "server/discover" | "tools/list" | "tools/call" => {
                self.is_stateless(method, meta)?
            }
            _ => return Err(fault(METHOD_NOT_FOUND, format!("unknown method {method:?}"))),
        };
        let caller = Caller { id, progress_token, is_stateless };
        let result = match method {
            "initialize" => self.initialize(&params),
            "server/discover" => caller.cacheable(
                json!({ "supportedVersions": REVISIONS, "capabilities": { "tools": {} } }),
            ),
            "tools/list" => caller.cacheable(json!({ "tools": self.tools.list() })),
            "tools/call" => return Ok(Action::Call(Box::new(caller), self.tool_call(params)?)),
            _ => json!({}),
        };
        Ok(Action::Reply(caller.response(result)))
    }

    fn is_stateless(&self, method: &str, meta: &Value) -> Result<bool, Fault> {
        let requested = meta[VERSION_KEY].as_str();
        if requested.is_some_and(|requested| !REVISIONS.contains(&requested)) {
            let mut fault = fault(UNSUPPORTED_VERSION, "unsupported protocol version");
            fault["data"] = json!({ "supported": REVISIONS, "requested": requested });
            Err(fault)
        } else if self.revision.is_some()
            && requested != Some(REVISIONS[0])
            && method != "server/discover"
        {
            Ok(false)
        } else if requested.is_some() && meta[CAPABILITIES_KEY].is_object() {
            Ok(true)
        } else {
            Err(fault(
                INVALID_PARAMS,
                format!(
                    "_meta needs {VERSION_KEY} and {CAPABILITIES_KEY}, unless the session opens with initialize"
                ),
            ))
        }
    }

    fn initialize(&mut self, params: &Value) -> Value {
        let [_, offered @ ..] = REVISIONS;
        let revision = offered
            .into_iter()
            .find(|revision| params["protocolVersion"] == *revision)
            .unwrap_or(offered[0]);
        self.revision = Some(revision);
        json!({ "protocolVersion": revision, "capabilities": { "tools": {} }, "serverInfo": server_info() })
    }

    fn tool_call(&self, params: Value) -> Result<ToolCall, Fault> {
        let call: ToolCall = serde_json::from_value(params)
            .map_err(|error| fault(INVALID_PARAMS, format!("invalid params: {error}")))?;
        if !self.tools.has(&call.name) {
            return Err(fault(INVALID_PARAMS, format!("unknown tool {:?}", call.name)));
        }
        Ok(call)
    }
}

impl Caller {
    pub fn response(&self, mut result: Value) -> Value {
        if self.is_stateless {
            result["resultType"] = json!("complete");
            result["_meta"] = json!({ SERVER_INFO_KEY: server_info() });
        }
        let mut response = json!({ "jsonrpc": "2.0", "id": self.id });
        response["result"] = result;
        response
    }

    pub fn progress(&self, seconds: f64) -> Option<Value> {
        let params = json!({ "progressToken": self.progress_token.as_ref()?, "progress": seconds });
        Some(json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }))
    }

    fn cacheable(&self, mut result: Value) -> Value {
        if self.is_stateless {
            result["ttlMs"] = json!(CACHE_MS);
            result["cacheScope"] = json!("private");
        }
        result
    }
}

/// Text that is skipped is not decoded, so a lone surrogate or bad UTF-8 does not hide the id.
fn id_of_unreadable(line: &[u8]) -> Value {
    #[derive(serde::Deserialize)]
    struct Request {
        id: Value,
        #[serde(rename = "method")]
        _method: String,
    }
    serde_json::from_slice(line).map(|Request { id, .. }| id).ok().filter(is_id).unwrap_or_default()
}

fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_number()
}

fn is_response(message: &Map<String, Value>) -> bool {
    message.contains_key("result") || message.contains_key("error")
}

fn server_info() -> Value {
    json!({ "name": "weir", "version": env!("CARGO_PKG_VERSION") })
}

fn fault(code: i32, message: impl AsRef<str>) -> Fault {
    json!({ "code": code, "message": message.as_ref() })
}

fn refuse(id: Value, fault: Fault) -> Action {
    Action::Reply(json!({ "jsonrpc": "2.0", "id": id, "error": fault }))
}
