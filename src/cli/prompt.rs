//! The built-in system prompt.

use crate::harness::reusable_shell::Isolation;
use crate::model::wire::WIRE_FORMATS;
use crate::model::wire::format::WireFormat;

/// The prompt says only what is true of where the commands run.
pub fn build_system_prompt(wire_format: &WireFormat, isolation: Isolation) -> String {
    let mut facts = String::from(match isolation {
        Isolation::Sandbox { .. } => {
            ". A background job ends with its command, so start a server and use it in one command. \
            Only the current directory and /tmp are writable."
        }
        _ => ", and put servers in the background.",
    });
    if let Isolation::Sandbox { has_network: false } | Isolation::Container { has_network: false } =
        isolation
    {
        facts += " There is no network.";
    }
    let prompt = include_str!("prompt.md").replace("{facts}", &facts);
    format!("{prompt}\n{}", wire_format.format_instruction)
}

/// Returns whether `prompt` came from [`build_system_prompt`], with any arguments.
pub fn is_built_in_prompt(prompt: &str) -> bool {
    let isolations = [
        Isolation::None,
        Isolation::Container { has_network: false },
        Isolation::Sandbox { has_network: false },
        Isolation::Sandbox { has_network: true },
    ];
    WIRE_FORMATS
        .iter()
        .any(|format| isolations.iter().any(|&it| build_system_prompt(format, it) == prompt))
}
