//! The smallest whole agent: the core, a plain HTTP client, and nothing else.
//!
//!     BASE_URL=http://localhost:11434/v1 MODEL=qwen3-coder cargo run --example minimal -- "TASK"
//!
//! It runs the model's commands in the current directory, without asking and without a sandbox.

use anyhow::{Context, Result, ensure};
use bashloop::agent::{Agent, Limits, Model, Response};
use bashloop::chat::{FORMAT_INSTRUCTION, decode_reply, encode_request};
use bashloop::message::Message;
use bashloop::output::SUBMIT_MARKER;
use bashloop::shell::LocalShell;
use std::env;
use std::time::{Duration, Instant};

fn main() -> Result<()> {
    let mut agent = build_agent(Box::new(ChatClient::from_environment()?), read_task()?);
    run_and_print(&mut agent)
}

pub fn read_task() -> Result<String> {
    env::args().nth(1).context("give the task as an argument")
}

pub fn build_agent(model: Box<dyn Model>, task: String) -> Agent {
    let prompt = format!("Do the task. {FORMAT_INSTRUCTION} When done, run: echo {SUBMIT_MARKER}");
    Agent {
        model,
        shell: Box::new(LocalShell),
        hooks: Box::new(()),
        limits: Limits {
            max_steps: 50,
            max_cost: f64::INFINITY,
            max_output_bytes: 10_000,
            command_timeout: Duration::from_secs(60),
            deadline: Instant::now() + Duration::from_hours(1),
        },
        messages: vec![Message::System(prompt), Message::User(task)],
    }
}

/// Prints the conversation once the loop has stopped. `{:?}` escapes control characters.
pub fn run_and_print(agent: &mut Agent) -> Result<()> {
    let stop_reason = agent.run_loop();
    for message in &agent.messages {
        match message {
            Message::Assistant(reply) => {
                println!("Assistant({:?}, {:?})", reply.text, reply.tool_calls)
            }
            Message::ToolResult(result) => println!("ToolResult({:?})", result.text),
            other => println!("{other:?}"),
        }
    }
    println!("Stopped: {:?}", stop_reason?);
    Ok(())
}

/// A client for any Chat Completions server, with no retries.
pub struct ChatClient {
    base_url: String,
    model_name: String,
    api_key: String,
}

impl ChatClient {
    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            base_url: env::var("BASE_URL").context("set BASE_URL")?,
            model_name: env::var("MODEL").context("set MODEL")?,
            api_key: env::var("API_KEY").unwrap_or("none".into()),
        })
    }
}

impl Model for ChatClient {
    fn request_reply(&mut self, messages: &[Message], deadline: &mut Instant) -> Result<Response> {
        let mut response = ureq::post(format!("{}/chat/completions", self.base_url))
            .header("authorization", format!("Bearer {}", self.api_key))
            .content_type("application/json")
            .config()
            .http_status_as_error(false)
            .timeout_global(Some(deadline.saturating_duration_since(Instant::now())))
            .build()
            .send(encode_request(&self.model_name, messages).to_string())?;
        let body = response.body_mut().read_to_string()?;
        ensure!(
            response.status().is_success(),
            "the server answered {}: {body:?}",
            response.status()
        );
        Ok(Response::Reply(decode_reply(&body.parse()?)))
    }
}
