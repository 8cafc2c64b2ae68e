//! Assembles the events of a Messages stream.

use super::chat::merge_delta;
use crate::util::json::{get_str, replace_lone_surrogates, take_object};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct MessagesAssembler {
    fields: Map<String, Value>,
    usage: Map<String, Value>,
    blocks: BTreeMap<u64, Block>,
}

#[derive(Default)]
struct Block {
    content: Value,
    /// The fragments of a tool call's input, which are JSON only together.
    input_json: String,
}

impl MessagesAssembler {
    /// Returns the response at the terminal event. Events of unknown types are skipped.
    pub fn add_event(&mut self, mut event: Value) -> Option<Value> {
        let index = event["index"].as_u64().unwrap_or_default();
        match get_str(&event["type"]) {
            "message_start" => {
                self.fields = take_object(&mut event["message"]);
                self.usage = self.fields.get_mut("usage").map_or_default(take_object);
            }
            "content_block_start" => {
                let content: Value = take_object(&mut event["content_block"]).into();
                // Another model continues the reply, and `message_start` named the first one.
                if content["type"] == "fallback" {
                    self.fields.insert("model".into(), content["to"]["model"].clone());
                }
                self.blocks.insert(index, Block { content, input_json: String::new() });
            }
            "content_block_delta" => self.blocks.get_mut(&index)?.add_delta(&event["delta"]),
            // The server withdraws such a block, even if its input parses.
            "content_block_stop" if event["incomplete"] == true => {
                self.blocks.remove(&index);
            }
            "message_delta" => {
                self.fields.extend(take_object(&mut event["delta"]));
                // The counts are cumulative.
                let counts = take_object(&mut event["usage"]).into_iter();
                self.usage.extend(counts.filter(|(_, count)| !count.is_null()));
            }
            "message_stop" => return Some(std::mem::take(self).into_response()),
            _ => {}
        }
        None
    }

    fn into_response(self) -> Value {
        let mut response = Value::from(self.fields);
        response["usage"] = self.usage.into();
        response["content"] = self.blocks.into_values().map(Block::into_content).collect();
        response
    }
}

impl Block {
    fn add_delta(&mut self, delta: &Value) {
        let content = &mut self.content;
        match get_str(&delta["type"]) {
            "text_delta" => merge_delta(&mut content["text"], delta["text"].clone()),
            "thinking_delta" => merge_delta(&mut content["thinking"], delta["thinking"].clone()),
            "signature_delta" => content["signature"] = delta["signature"].clone(),
            "citations_delta" => merge_delta(&mut content["citations"], json!([delta["citation"]])),
            "compaction_delta" => {
                for key in ["content", "encrypted_content"] {
                    content[key] = delta[key].clone();
                }
            }
            "input_json_delta" => self.input_json += get_str(&delta["partial_json"]),
            _ => {}
        }
    }

    /// An input that is not JSON stays a string, so that the decoder reports it.
    fn into_content(mut self) -> Value {
        if !self.input_json.is_empty() {
            let input = replace_lone_surrogates(&self.input_json).parse();
            self.content["input"] = input.unwrap_or(self.input_json.into());
        }
        self.content
    }
}
