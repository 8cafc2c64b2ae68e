//! A scripted model server on loopback. It keeps every request, and answers 400 to whatever the real API
//! would refuse (see `model_rules`). Any such refusal fails the test when the server is dropped.
//!
//! ```ignore
//! let server = Server::new(Api::Chat, [bash("ls"), submit("done")]);
//! let run = support::run(server.agent(&folder).args(["-t", "Do it."])).ended("Submitted");
//! ```

use crate::event_stream::{build_stream_reply, encode_events, list_events};
use crate::model_rules::{Ledger, check};
use crate::support::{Folder, Run, run};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

pub const TASK: &str = "Count the herons.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
    Text,
    /// `Chat` and `Text` over Ollama's own API.
    Ollama,
    OllamaText,
}

impl Api {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Messages, Self::Text];
    pub const WITH_TOOLS: [Self; 3] = [Self::Chat, Self::Responses, Self::Messages];

    pub fn name(self) -> &'static str {
        ["chat", "responses", "messages", "text", "chat", "text"][self as usize]
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Chat | Self::Text => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Messages => "/v1/messages",
            Self::Ollama | Self::OllamaText => "/api/chat",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The request line, such as `POST /v1/messages HTTP/1.1`.
    pub line: String,
    /// With the names in lower case.
    pub headers: Vec<(String, String)>,
    pub raw: Vec<u8>,
    pub body: Value,
    pub time: Instant,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.raw).expect("a request is UTF-8")
    }

    /// Whether the body is that of `earlier` with more messages, byte for byte.
    pub fn extends(&self, earlier: &Self) -> bool {
        self.raw.starts_with(earlier.raw.strip_suffix(b"]}").expect("the messages come last"))
    }

    /// The messages, or for Responses the input items.
    pub fn messages(&self) -> &[Value] {
        list(self.body.get("input").unwrap_or(&self.body["messages"]))
    }

    pub fn system(&self) -> &str {
        let apart = self.body.get("system").or(self.body.get("instructions"));
        text(apart.unwrap_or(&self.body["messages"][0]["content"]))
    }

    /// All that the model has been told after the system prompt, in order: the task, results and notes.
    pub fn told(&self) -> Vec<String> {
        let mut told = Vec::new();
        for message in self.messages() {
            if message["role"] == "user" || message["role"] == "tool" {
                let blocks = list(&message["content"]).iter();
                told.extend(blocks.map(|block| block.get("text").unwrap_or(&block["content"])));
                told.push(&message["content"]);
            }
            told.push(&message["output"]);
        }
        told.into_iter().filter_map(Value::as_str).map(String::from).collect()
    }

    pub fn is_for_summary(&self) -> bool {
        self.system().starts_with("You write notes")
    }

    pub fn last_told(&self) -> String {
        self.told().pop().expect("a request holds at least the task")
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A tool call. A null `id` is left out of the reply.
#[derive(Clone, Debug)]
pub struct Call {
    pub id: Value,
    pub name: Value,
    /// As Chat Completions sends them. Messages gets the parsed value, where there is one.
    pub arguments: Value,
}

impl Call {
    pub fn bash(command: &str) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let id = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed));
        let arguments = json!({"command": command}).to_string();
        Self { id: json!(id), name: json!("bash"), arguments: json!(arguments) }
    }

    fn input(&self) -> Value {
        serde_json::from_str(text(&self.arguments)).unwrap_or(self.arguments.clone())
    }
}

/// What a model says, in no particular format.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<Call>,
    /// Adds signed reasoning, which the server then wants back.
    pub thinks: bool,
    /// Ended by the output cap.
    pub cut: bool,
    /// By default 1,000 tokens in and 100 out.
    pub usage: Option<Value>,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Turn(Turn),
    /// A status, header lines that each end in CRLF, and a body.
    Http(u16, String, String),
    /// These bytes in place of a response, and then a hang-up.
    Raw(Vec<u8>),
    /// These bytes, and then silence until the client hangs up.
    Stall(Vec<u8>),
}

pub fn calls(calls: impl IntoIterator<Item = Call>) -> Reply {
    Reply::Turn(Turn { calls: calls.into_iter().collect(), ..Turn::default() })
}

pub fn bash(command: &str) -> Reply {
    calls([Call::bash(command)])
}

/// The command that submits `words` and a newline.
pub fn submission(words: &str) -> String {
    format!("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo '{}'", words.replace('\'', r"'\''"))
}

pub fn submit(words: &str) -> Reply {
    bash(&submission(words))
}

/// Words with no call.
pub fn say(words: &str) -> Reply {
    calls([]).saying(words)
}

/// A 200 with exactly this body.
pub fn body(body: Value) -> Reply {
    Reply::Http(200, String::new(), body.to_string())
}

/// An error in the usual envelope. It asks for a pause of 0.1 s, which keeps retries quick.
pub fn error(status: u16, message: &str) -> Reply {
    let body = json!({"error": {"message": message}});
    Reply::Http(status, "Retry-After: 0.1\r\n".into(), body.to_string())
}

impl Reply {
    fn change(mut self, change: impl FnOnce(&mut Turn)) -> Self {
        let Self::Turn(turn) = &mut self else { panic!("{self:?} is not a turn") };
        change(turn);
        self
    }

    pub fn saying(self, words: &str) -> Self {
        self.change(|turn| turn.text = words.into())
    }

    pub fn thinking(self) -> Self {
        self.change(|turn| turn.thinks = true)
    }

    pub fn cut(self) -> Self {
        self.change(|turn| turn.cut = true)
    }

    pub fn usage(self, usage: Value) -> Self {
        self.change(|turn| turn.usage = Some(usage))
    }
}

impl Turn {
    /// The body of a 200. `seal` signs the reasoning.
    pub fn render(&self, api: Api, seal: &str) -> Value {
        let mut answer = match api {
            Api::Ollama => return convert_to_ollama(self.render(Api::Chat, seal)),
            Api::OllamaText => return convert_to_ollama(self.render(Api::Text, seal)),
            Api::Chat | Api::Text => self.chat(api, seal),
            Api::Responses => self.responses(seal),
            Api::Messages => self.messages(seal),
        };
        answer["usage"] = self.usage.clone().unwrap_or(match api {
            Api::Chat | Api::Text => json!({"prompt_tokens": 1000, "completion_tokens": 100}),
            _ => json!({"input_tokens": 1000, "output_tokens": 100}),
        });
        answer
    }

    fn chat(&self, api: Api, seal: &str) -> Value {
        let content = Some(&self.text).filter(|words| !words.is_empty());
        let mut message = json!({"role": "assistant", "content": content});
        let mut finish = "stop";
        if api == Api::Text {
            let block = |call: &Call| format!("\n```bash\n{}\n```", text(&call.input()["command"]));
            let blocks = String::from_iter(self.calls.iter().map(block));
            message["content"] = json!(format!("{}{blocks}", self.text));
        } else if !self.calls.is_empty() {
            let call = |call: &Call| {
                let function = json!({"name": call.name, "arguments": call.arguments});
                present(json!({"id": call.id, "type": "function", "function": function}))
            };
            message["tool_calls"] = self.calls.iter().map(call).collect();
            finish = "tool_calls";
        }
        if self.thinks {
            message["reasoning_content"] = json!("Thinking it over.");
            message["reasoning_details"] = json!([{"type": "reasoning.encrypted", "data": seal}]);
        }
        let finish = if self.cut { "length" } else { finish };
        json!({"choices": [{"index": 0, "message": message, "finish_reason": finish}]})
    }

    fn responses(&self, seal: &str) -> Value {
        let reasoning =
            json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": seal});
        let mut output = Vec::from_iter(self.thinks.then_some(reasoning));
        if !self.text.is_empty() {
            let content = json!([{"type": "output_text", "text": self.text}]);
            output.push(json!({"type": "message", "id": "msg_1", "role": "assistant",
                "status": "completed", "phase": "commentary", "content": content}));
        }
        output.extend(self.calls.iter().map(|call| {
            present(json!({"type": "function_call", "id": "fc_1", "call_id": call.id,
                "name": call.name, "arguments": call.arguments, "status": "completed"}))
        }));
        let details = self.cut.then(|| json!({"reason": "max_output_tokens"}));
        let status = if self.cut { "incomplete" } else { "completed" };
        json!({"status": status, "error": null, "incomplete_details": details, "output": output})
    }

    fn messages(&self, seal: &str) -> Value {
        let thinking = json!({"type": "thinking", "thinking": "", "signature": seal});
        let mut content = Vec::from_iter(self.thinks.then_some(thinking));
        if !self.text.is_empty() {
            content.push(json!({"type": "text", "text": self.text}));
        }
        content.extend(self.calls.iter().map(|call| {
            let input = call.input();
            present(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input}))
        }));
        let stop = if self.calls.is_empty() { "end_turn" } else { "tool_use" };
        let stop = if self.cut { "max_tokens" } else { stop };
        json!({"type": "message", "role": "assistant", "content": content, "stop_reason": stop})
    }
}

fn convert_to_ollama(mut response: Value) -> Value {
    let mut message = response["choices"][0]["message"].take();
    message["content"] = json!(text(&message["content"]));
    for call in message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
        call["function"]["arguments"] = text(&call["function"]["arguments"]).parse().unwrap();
    }
    let is_truncated = response["choices"][0]["finish_reason"] == "length";
    json!({"message": message, "done": true, "done_reason": if is_truncated { "length" } else { "stop" },
        "prompt_eval_count": response["usage"]["prompt_tokens"],
        "eval_count": response["usage"]["completion_tokens"]})
}

/// An object without its null values.
fn present(mut object: Value) -> Value {
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    object
}

type Script = Box<dyn FnMut(&Request) -> Reply + Send>;

struct State {
    api: Api,
    script: Script,
    window: usize,
    checks_requests: bool,
    ledger: Ledger,
    requests: Vec<Request>,
    refusals: Vec<String>,
    tls: Option<Arc<rustls::ServerConfig>>,
    stopped: bool,
}

pub struct Server {
    pub api: Api,
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Server {
    /// Gives the replies in order. A request beyond the last fails the test.
    pub fn new(api: Api, replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::with(api, move |_| replies.next().expect("the script has no more replies"))
    }

    /// Asks `script` about each request that is acceptable and fits the window.
    pub fn with(api: Api, script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State {
            api,
            script: Box::new(script),
            window: usize::MAX,
            checks_requests: true,
            ledger: Ledger::default(),
            requests: Vec::new(),
            refusals: Vec::new(),
            tls: None,
            stopped: false,
        }));
        let server = Self { api, address: listener.local_addr().unwrap(), state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if state.lock().unwrap().stopped {
                    break;
                }
                let state = state.clone();
                // A client that hangs up or is killed is no fault of the request.
                std::thread::spawn(move || accept(stream, &state).ok());
            }
        });
        server
    }

    /// Says that the context is full whenever a request's body is over `bytes`.
    pub fn window(self, bytes: usize) -> Self {
        self.state().window = bytes;
        self
    }

    /// For the requests of another harness, which need not have the form of bashloop's.
    pub fn accept_any_request(self) -> Self {
        self.state().checks_requests = false;
        self
    }

    pub fn tls(self, config: rustls::ServerConfig) -> Self {
        self.state().tls = Some(Arc::new(config));
        self
    }

    /// The value for `--base-url`.
    pub fn url(&self) -> String {
        let scheme = if self.state().tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}/v1", self.address)
    }

    /// The flags that point the agent here, with a model that needs no key and has no price.
    pub fn flags(&self) -> Vec<String> {
        let url = self.url();
        let is_ollama = matches!(self.api, Api::Ollama | Api::OllamaText);
        let model = if is_ollama { "ollama/scripted" } else { "hosted_vllm/scripted" };
        let flags = ["-m", model, "--api", self.api.name(), "--base-url", &url];
        flags.map(String::from).into()
    }

    /// The agent, pointed here and set to run commands unasked and print JSON. It has no task yet.
    pub fn agent(&self, folder: &Folder) -> Command {
        let mut agent = folder.bashloop();
        agent.args(self.flags()).args(["-y", "--json"]);
        agent
    }

    /// Runs the agent on `TASK` to its end. Later flags override earlier ones.
    pub fn drive(&self, folder: &Folder, flags: &[&str]) -> Run {
        run(self.agent(folder).args(["-t", TASK]).args(flags))
    }

    /// Every request so far, those that overflowed the window too.
    pub fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    pub fn count(&self) -> usize {
        self.state().requests.len()
    }

    pub fn last(&self) -> Request {
        self.state().requests.last().cloned().expect("the server got no request")
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state().stopped = true;
        // Wakes the listener, so that it sees the flag.
        TcpStream::connect(self.address).ok();
        let refusals = self.state().refusals.join("\n");
        if !refusals.is_empty() {
            eprintln!("the {} server refused:\n{refusals}", self.api.name());
            assert!(std::thread::panicking(), "the server refused a request");
        }
    }
}

fn accept(stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let tls = state.lock().unwrap().tls.clone();
    match tls.map(|config| rustls::ServerConnection::new(config).unwrap()) {
        Some(session) => converse(rustls::StreamOwned::new(session, stream), state),
        None => converse(stream, state),
    }
}

/// Serves one connection. Used as a proxy, the server plays the far host itself.
fn converse(stream: impl Read + Write, state: &Mutex<State>) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = receive(&mut stream)?;
        if request.line.starts_with("CONNECT ") {
            stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            continue;
        }
        let reply = state.lock().unwrap().answer(request);
        match reply {
            Reply::Http(status, headers, body) => {
                let length = format!("Content-Length: {}\r\n", body.len());
                let response = format!("HTTP/1.1 {status} Scripted\r\n{length}{headers}\r\n{body}");
                stream.get_mut().write_all(response.as_bytes())?;
            }
            Reply::Raw(bytes) => return stream.get_mut().write_all(&bytes),
            Reply::Stall(bytes) => {
                stream.get_mut().write_all(&bytes)?;
                return std::io::copy(&mut stream, &mut std::io::sink()).map(drop);
            }
            Reply::Turn(_) => unreachable!("`answer` renders turns"),
        }
    }
}

fn receive(stream: &mut impl BufRead) -> std::io::Result<Request> {
    let mut head = Vec::new();
    loop {
        let mut line = String::new();
        stream.read_line(&mut line)?;
        match line.strip_suffix("\r\n").ok_or(std::io::ErrorKind::UnexpectedEof)? {
            "" => break,
            line => head.push(line.to_string()),
        }
    }
    let headers = head.iter().skip(1).filter_map(|line| line.split_once(':'));
    let headers = Vec::from_iter(headers.map(|(k, v)| (k.to_lowercase(), v.trim().to_string())));
    let length = headers.iter().find(|header| header.0 == "content-length");
    let mut raw = vec![0; length.map_or(0, |header| header.1.parse().unwrap())];
    stream.read_exact(&mut raw)?;
    let body = serde_json::from_slice(&raw).unwrap_or_default();
    Ok(Request { line: head.remove(0), headers, raw, body, time: Instant::now() })
}

impl State {
    fn answer(&mut self, request: Request) -> Reply {
        let reply = self.judge(&request).unwrap_or_else(|reason| {
            let (number, shown) = (self.requests.len() + 1, String::from_utf8_lossy(&request.raw));
            self.refusals.push(format!("request {number}: {reason}\n{shown:.6000}"));
            error(400, &reason)
        });
        self.requests.push(request);
        reply
    }

    fn judge(&mut self, request: &Request) -> Result<Reply, String> {
        if self.checks_requests {
            check(self.api, request, &self.ledger)?;
        }
        if request.raw.len() > self.window {
            self.ledger.overflowed();
            let words = match self.api {
                Api::Chat => "This model's maximum context length is exceeded.",
                Api::Responses => "Your input exceeds the context window of this model.",
                Api::Messages => "prompt is too long",
                Api::Text => "the request exceeds the available context size",
                Api::Ollama | Api::OllamaText => "the input length exceeds the context length",
            };
            return Ok(error(400, words));
        }
        let script = std::panic::AssertUnwindSafe(|| (self.script)(request));
        Ok(match std::panic::catch_unwind(script).map_err(|_| "the test's script panicked")? {
            Reply::Turn(turn) => {
                let seal = turn.thinks.then(|| self.ledger.seal(self.api, request, &turn));
                let response = turn.render(self.api, &seal.unwrap_or_default());
                if request.body["stream"] == true {
                    build_stream_reply(&encode_events(&list_events(self.api, &response)))
                } else {
                    body(response)
                }
            }
            other => other,
        })
    }
}
