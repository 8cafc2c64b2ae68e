//! A record as training data: the last request in the form of Chat Completions, and its reply.

use bashloop::harness::context::compute_view;
use bashloop::harness::entry::{Entry, collect_messages};
use bashloop::harness::example::find_recorded_example;
use bashloop::message::{Message, Reply, iter_replies};
use bashloop::model::request::RequestBuilder;
use bashloop::model::wire::{chat, fenced};
use bashloop::util::json::get_array;
use serde_json::Value;

/// Returns one line of JSON, with `messages` and, if the model had any, `tools`.
pub fn encode_chat(mut entries: Vec<Entry>) -> String {
    // What follows the last reply was in no request that the model answered.
    let is_reply = |entry: &Entry| matches!(entry, Entry::Message(Message::Assistant(_)));
    if let Some(index) = entries.iter().rposition(is_reply) {
        entries.truncate(index + 1);
    }
    let example = find_recorded_example(&entries).unwrap_or_default();
    let messages = collect_messages(entries);
    let last_reply = iter_replies(&messages).next_back().cloned().unwrap_or_default();
    let is_fenced = last_reply.wire_format.as_deref() == Some(fenced::FORMAT.name);
    let format = if is_fenced { &fenced::FORMAT } else { &chat::FORMAT };
    let mut view = compute_view(&example, &messages).into_owned();
    for message in &mut view {
        if let Message::Assistant(reply) = message
            && reply.wire_format == last_reply.wire_format
            && reply.wire_format.as_deref() != Some(format.name)
        {
            convert_to_chat(reply);
        }
    }
    let model_name = last_reply.model_name.unwrap_or_default();
    let mut builder = RequestBuilder::new(format, &model_name, (format.build_fields)());
    format!("{}\n", builder.build_body(&view))
}

fn convert_to_chat(reply: &mut Reply) {
    let reasoning =
        reply.raw.iter().flat_map(list_reasoning_texts).collect::<Vec<_>>().join("\n\n");
    reply.raw = chat::encode_foreign_reply(reply);
    reply.wire_format = Some(chat::FORMAT.name.into());
    if !reasoning.is_empty() {
        reply.raw[0]["reasoning_content"] = reasoning.into();
    }
}

/// `raw` is an item of the Responses API, or a message of the Messages API or of Ollama's.
fn list_reasoning_texts(raw: &Value) -> Vec<&str> {
    let blocks = get_array(&raw["content"]);
    let values: Vec<&Value> = if raw["type"] == "reasoning" {
        let parts = if blocks.is_empty() { get_array(&raw["summary"]) } else { blocks };
        parts.iter().map(|part| &part["text"]).collect()
    } else {
        blocks.iter().chain([raw]).map(|block| &block["thinking"]).collect()
    };
    values.into_iter().filter_map(Value::as_str).filter(|text| !text.is_empty()).collect()
}
