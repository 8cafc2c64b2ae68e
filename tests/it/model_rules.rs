//! What the real APIs refuse, gathered from their documentation, their clients and their users' reports.
//! The rules for Chat Completions are those of all its servers together.

use crate::server::{Api, Request, Turn, list, text};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// The reasoning that the server has handed out, and wants back beside the call that it led to.
#[derive(Default)]
pub struct Ledger {
    owed: Vec<Debt>,
    /// Whether a full context releases the client from all that is owed.
    forgiving: bool,
}

struct Debt {
    model: Value,
    call: Value,
    seal: String,
}

impl Ledger {
    pub fn seal(&mut self, api: Api, request: &Request, turn: &Turn) -> String {
        let seal = signature(api, request, request.messages().len());
        self.forgiving = binds(api, request);
        if let Some(call) = turn.calls.first() {
            let model = request.body["model"].clone();
            self.owed.push(Debt { model, call: call.id.clone(), seal: seal.clone() });
        }
        seal
    }

    /// Claude lets a client that has to edit the history drop the thinking that the edit voids.
    pub fn overflowed(&mut self) {
        if self.forgiving {
            self.owed.clear();
        }
    }

    /// `seal` is the one that came back in the same turn as the call.
    fn settle(&self, request: &Request, call: &Value, seal: &Value) -> Verdict {
        let model = &request.body["model"];
        let debt = self.owed.iter().find(|debt| debt.call == *call && debt.model == *model);
        require(debt.is_none_or(|debt| *seal == debt.seal), "the reasoning must be passed back")
    }
}

/// Claude's signatures cover the whole conversation so far. Other models' only name the model.
fn binds(api: Api, request: &Request) -> bool {
    api == Api::Messages || text(&request.body["model"]).contains("claude")
}

/// The signature for reasoning that follows the first `count` messages.
fn signature(api: Api, request: &Request, count: usize) -> String {
    let mut signed = json!([api.name(), request.body["model"]]).to_string();
    if binds(api, request) {
        let before = &request.messages()[..count];
        signed += &json!([request.system(), request.body["tools"], before]).to_string();
    }
    format!("sealed-{:x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(signed))
}

fn genuine(api: Api, request: &Request, count: usize, seal: &Value) -> Verdict {
    // Tests that write a whole reply themselves use signatures of their own.
    let holds = !text(seal).starts_with("sealed-") || *seal == signature(api, request, count);
    require(holds, "the signature is bound to a different conversation or model")
}

/// The calls that wait for their results.
#[derive(Default)]
struct Open(Vec<Value>);

impl Open {
    fn call(&mut self, id: &Value, name: &Value) -> Verdict {
        require(!text(id).is_empty(), "a call has no id")?;
        require(!self.0.contains(id), "two calls share an id")?;
        self.0.push(id.clone());
        require(plain(name) && text(name).len() <= 128, "a tool's name must match [a-zA-Z0-9_-]+")
    }

    fn answer(&mut self, id: &Value) -> Verdict {
        let at =
            self.0.iter().position(|open| open == id).ok_or("a result answers no open call")?;
        self.0.remove(at);
        Ok(())
    }

    fn settled(&self) -> Verdict {
        require(self.0.is_empty(), "ids were found without results straight after them")
    }
}

fn plain(value: &Value) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    !text(value).is_empty() && text(value).chars().all(allowed)
}

fn arguments(value: &Value) -> Verdict {
    let parsed = serde_json::from_str::<Value>(text(value));
    require(parsed.is_ok_and(|it| it.is_object()), "arguments must be a string holding an object")
}

fn only_keys(object: &Value, known: &[&str]) -> Verdict {
    let mut keys = object.as_object().ok_or("expected an object")?.keys();
    let unknown = keys.find(|key| !known.contains(&key.as_str()));
    unknown.map_or(Ok(()), |key| Err(format!("the property {key} is unsupported")))
}

pub fn check(api: Api, request: &Request, ledger: &Ledger) -> Verdict {
    let target = request.line.strip_prefix("POST ").and_then(|rest| rest.split([' ', '?']).next());
    require(target.is_some_and(|target| target.ends_with(api.path())), "wrong method or path")?;
    require(request.header("content-type") == Some("application/json"), "wrong content type")?;
    require(!text(&request.body["model"]).is_empty(), "the body is not JSON, or has no model")?;
    let mut values = request.body.as_object().into_iter().flatten();
    require(values.all(|(_, value)| !value.is_null()), "a parameter is null")?;
    let last = request.messages().last().ok_or("there are no messages")?;
    require(last["role"] != "assistant", "the conversation ends on an assistant turn")?;
    if request.is_for_summary() {
        return require(
            request.body["tools"].is_null() && request.told().len() == 1,
            "a summary needs one message and no tool",
        );
    }
    match api {
        Api::Chat | Api::Text => chat(api, request, ledger),
        Api::Responses => responses(request, ledger),
        Api::Messages => messages(request, ledger),
        Api::Ollama | Api::OllamaText => check_ollama_request(request),
    }
}

/// The order that Mistral's chat templates require.
fn check_role_order(request: &Request) -> Verdict {
    for pair in request.messages().windows(2) {
        let roles = (text(&pair[0]["role"]), text(&pair[1]["role"]));
        require(
            !matches!(roles, ("user" | "tool", "user") | ("assistant", "assistant")),
            "unexpected role order",
        )?;
    }
    Ok(())
}

fn check_ollama_request(request: &Request) -> Verdict {
    require(
        request.body["truncate"] == false && request.body["shift"] == false,
        "messages would be dropped",
    )?;
    require(request.body["stream"].is_boolean(), "Ollama streams by default")?;
    for message in request.messages() {
        require(message["content"].is_string(), "content must be a string")?;
        require(
            message["role"] != "tool" || message["tool_name"] == "bash",
            "a result needs tool_name",
        )?;
        for call in list(&message["tool_calls"]) {
            require(call["function"]["arguments"].is_object(), "arguments must be an object")?;
        }
    }
    check_role_order(request)
}

fn chat(api: Api, request: &Request, ledger: &Ledger) -> Verdict {
    let tool = &request.body["tools"][0];
    let offered = tool["type"] == "function" && tool["function"]["parameters"].is_object();
    require(if api == Api::Chat { offered } else { tool.is_null() }, "wrong tools")?;
    let mut open = Open::default();
    for (at, message) in request.messages().iter().enumerate() {
        if message["role"] == "tool" {
            only_keys(message, &["role", "tool_call_id", "content"])?;
            require(message["content"].is_string(), "a result needs content")?;
            open.answer(&message["tool_call_id"])?;
            continue;
        }
        open.settled()?;
        if message["role"] != "assistant" {
            let role = message["role"] == "user" || (at, text(&message["role"])) == (0, "system");
            require(role, "unknown or misplaced role")?;
            require(message["content"].is_string(), "invalid message content type")?;
            only_keys(message, &["role", "content"])?;
            continue;
        }
        let (calls, content) = (list(&message["tool_calls"]), &message["content"]);
        require(message["tool_calls"] != json!([]), "tool_calls is an empty array")?;
        require(api == Api::Chat || calls.is_empty(), "a call, but no tools")?;
        let speaks = !text(content).is_empty() || !list(content).is_empty();
        require(speaks || !calls.is_empty(), "content or tool_calls must be set")?;
        let seal = &message["reasoning_details"][0]["data"];
        genuine(api, request, at, seal)?;
        let whole = message["reasoning_content"] == "Thinking it over.";
        require(whole || !text(seal).starts_with("sealed-"), "reasoning_content was changed")?;
        for call in calls {
            require(call["type"] == "function", "missing tool call type")?;
            open.call(&call["id"], &call["function"]["name"])?;
            arguments(&call["function"]["arguments"])?;
            ledger.settle(request, &call["id"], seal)?;
        }
    }
    open.settled()?;
    check_role_order(request)
}

fn responses(request: &Request, ledger: &Ledger) -> Verdict {
    let tool = &request.body["tools"][0];
    require(tool["type"] == "function" && tool["name"] == "bash", "the tool must be flat")?;
    require(request.body["instructions"].is_string(), "instructions go in every request")?;
    let (items, mut open, mut seal) = (request.messages(), Open::default(), &Value::Null);
    for (at, item) in items.iter().enumerate() {
        match (item["type"].as_str().unwrap_or("message"), text(&item["role"])) {
            ("reasoning", _) => {
                seal = &item["encrypted_content"];
                require(seal.is_string(), "items are not persisted when store is false")?;
                require(item["summary"].is_array(), "reasoning needs its summary")?;
                genuine(Api::Responses, request, at, seal)?;
                let next = items[at..].iter().find(|item| item["type"] != "reasoning");
                let led =
                    |next: &Value| next["type"] == "function_call" || next["role"] == "assistant";
                require(next.is_some_and(led), "reasoning without its required following item")?;
            }
            ("function_call", _) => {
                open.call(&item["call_id"], &item["name"])?;
                arguments(&item["arguments"])?;
                ledger.settle(request, &item["call_id"], seal)?;
            }
            ("function_call_output", _) => {
                only_keys(item, &["type", "call_id", "output"])?;
                require(item["output"].is_string(), "a result needs output")?;
                open.answer(&item["call_id"])?;
                seal = &Value::Null;
            }
            ("message", role @ ("user" | "assistant")) => {
                let content = &item["content"];
                require(content.is_string() || content.is_array(), "a message needs content")?;
                if role == "user" {
                    open.settled()?;
                }
            }
            _ => return Err("unknown item".into()),
        }
    }
    open.settled()
}

fn messages(request: &Request, ledger: &Ledger) -> Verdict {
    require(request.header("anthropic-version").is_some(), "anthropic-version is required")?;
    let keys = ["x-api-key", "authorization"].map(|name| request.header(name));
    require(keys.contains(&None), "send one kind of key")?;
    require(request.body["max_tokens"].as_u64() > Some(0), "max_tokens is required")?;
    require(request.body["tools"][0]["input_schema"].is_object(), "a tool needs input_schema")?;
    require(request.messages()[0]["role"] == "user", "the first turn must be the user's")?;
    let (mut open, mut ids) = (Open::default(), HashSet::new());
    for (at, message) in request.messages().iter().enumerate() {
        only_keys(message, &["role", "content"])?;
        let plain_text = [json!({"type": "text", "text": message["content"]})];
        let blocks = message["content"].as_array().map_or(&plain_text[..], Vec::as_slice);
        let (role, mut seal) = (text(&message["role"]), &Value::Null);
        let last = blocks.last().ok_or("a turn's content must not be empty")?;
        require(last["type"] != "thinking", "a turn must not end with thinking")?;
        for block in blocks {
            match (role, text(&block["type"])) {
                ("user" | "assistant", "text") => {
                    let blank = text(&block["text"]).trim().is_empty();
                    require(!blank, "text content blocks must be non-empty")?;
                    require(role == "assistant" || open.0.is_empty(), "text before a result")?;
                }
                ("user", "tool_result") => {
                    let empty = block["is_error"] == true && block["content"] == "";
                    require(!empty, "content cannot be empty if is_error is true")?;
                    open.answer(&block["tool_use_id"])?;
                }
                ("assistant", "tool_use") => {
                    require(plain(&block["id"]), "an id must match [a-zA-Z0-9_-]+")?;
                    require(ids.insert(text(&block["id"]).to_string()), "ids must be unique")?;
                    require(block["input"].is_object(), "input must be an object")?;
                    open.call(&block["id"], &block["name"])?;
                    ledger.settle(request, &block["id"], seal)?;
                }
                ("assistant", "thinking") => {
                    seal = &block["signature"];
                    require(seal.is_string() && block["thinking"].is_string(), "broken thinking")?;
                    genuine(Api::Messages, request, at, seal)?;
                }
                ("assistant", "redacted_thinking") => {}
                _ => return Err("unknown role or block".into()),
            }
        }
        if request
            .messages()
            .get(at + 1)
            .is_none_or(|next| role == "user" || next["role"] != "user")
        {
            open.settled()?;
        }
    }
    Ok(())
}

#[test]
fn the_rules_refuse_a_good_request_after_one_wrong_edit() {
    use crate::server::{Server, bash, submit};
    let edits = [
        (Api::Chat, "/messages/2/tool_calls", json!([]), "empty array"),
        (Api::Chat, "/messages/2/tool_calls", Value::Null, "must be set"),
        (Api::Chat, "/messages/2/tool_calls/0/type", Value::Null, "type"),
        (Api::Chat, "/messages/2/tool_calls/0/function/arguments", json!({}), "arguments"),
        (Api::Chat, "/messages/2/reasoning_details", Value::Null, "passed back"),
        (Api::Chat, "/messages/3", json!({"role": "user", "content": "a"}), "without results"),
        (Api::Chat, "/messages/3/tool_call_id", json!("other"), "no open call"),
        (Api::Text, "/messages/3/role", json!("assistant"), "ends on"),
        (Api::Text, "/model", json!("other"), "different"),
        (Api::Responses, "/input/1", json!({"role": "user", "content": "a"}), "passed back"),
        (Api::Responses, "/input/1/encrypted_content", Value::Null, "not persisted"),
        (Api::Responses, "/input/2", json!({"role": "user", "content": "a"}), "following item"),
        (Api::Responses, "/input/2/arguments", json!("{"), "arguments"),
        (Api::Messages, "/max_tokens", json!(0), "max_tokens"),
        (Api::Messages, "/system", json!("Edited."), "different"),
        (Api::Messages, "/messages/0/content", json!("Edited."), "different"),
        (Api::Messages, "/messages/1/content/0", json!({"type": "text", "text": ""}), "non-empty"),
        (Api::Messages, "/messages/1/content/1/id", json!("a.b"), "must match"),
        (Api::Messages, "/messages/2/content", json!("a"), "before a result"),
    ];
    for (api, path, value, words) in edits {
        let server = Server::new(api, [bash("true").thinking(), submit("done")]);
        server.drive(&crate::support::Folder::new(), &[]).ended("Submitted");
        let (mut request, mut ledger) = (server.last(), Ledger::default());
        let id = ["/messages/2/tool_calls/0/id", "/input/2/call_id"];
        let call = id.iter().find_map(|path| request.body.pointer(path)).cloned();
        let (model, seal) = (request.body["model"].clone(), signature(api, &request, 0));
        ledger.owed.extend(call.map(|call| Debt { model, call, seal }));
        assert_eq!(check(api, &request, &ledger), Ok(()));
        *request.body.pointer_mut(path).unwrap() = value;
        crate::support::assert_has(&check(api, &request, &ledger).unwrap_err(), words);
    }
}
