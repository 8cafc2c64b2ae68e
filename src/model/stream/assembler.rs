//! Builds one response from the events of a stream. An event's shape tells its API.

use super::chat::{ChatAssembler, merge_delta};
use super::messages::MessagesAssembler;
use crate::model::error::find_error;
use crate::util::json::{get_array, get_str, replace_lone_surrogates};
use serde_json::{Value, json};
use std::io::{self, ErrorKind};

#[derive(Default)]
pub struct Assembler {
    chat: ChatAssembler,
    messages: MessagesAssembler,
    /// The finished items of a Responses stream.
    output_items: Vec<Value>,
    ollama_message: Value,
}

impl Assembler {
    /// Returns the response, which may hold an error, if `data` is that of a terminal event.
    /// `is_error` says that the event was named as one.
    pub fn add_event(&mut self, data: &str, is_error: bool) -> io::Result<Option<Value>> {
        if data.is_empty() {
            return Ok(None);
        }
        if data == "[DONE]" {
            return Ok(self.chat.take_response());
        }
        // Skipping a damaged event could remove a fragment from the middle of a command.
        let Ok(mut event @ Value::Object(_)) = replace_lone_surrogates(data).parse::<Value>()
        else {
            return Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                "an event of the stream is not JSON",
            ));
        };
        if find_error(&event).is_some() {
            return Ok(Some(event));
        }
        if is_error || event["type"] == "error" {
            return Ok(Some(json!({"error": event})));
        }
        let is_usage_chunk = event["usage"].is_object() && event["type"].is_null();
        Ok(match get_str(&event["type"]) {
            _ if event["choices"].is_array() || is_usage_chunk => {
                self.chat.add_chunk(event);
                None
            }
            "response.output_item.done" => {
                self.output_items.push(event["item"].take());
                None
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                Some(self.finish_response(event["response"].take()))
            }
            "" if event["done"].is_boolean() => self.add_ollama_event(event),
            _ => self.messages.add_event(event),
        })
    }

    /// Some gateways leave the items out of the terminal event.
    fn finish_response(&mut self, mut response: Value) -> Value {
        if response.is_object() && get_array(&response["output"]).is_empty() {
            response["output"] = std::mem::take(&mut self.output_items).into();
        }
        response
    }

    fn add_ollama_event(&mut self, mut event: Value) -> Option<Value> {
        merge_delta(&mut self.ollama_message, event["message"].take());
        (event["done"] == true).then(|| {
            event["message"] = self.ollama_message.take();
            event
        })
    }
}
