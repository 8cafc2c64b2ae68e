//! The variables that point an agent at the proxy.

use bashloop::model::provider::Provider;

/// Returns shell text that starts the helper and exports the variables. It exits with 126, the
/// shell's code for a command that cannot be executed, if the helper fails.
pub fn build_exports(provider: &Provider, helper_command: &str, dummy_key: &str) -> String {
    let mut script = format!("_port=$({helper_command} </dev/null) || exit 126\n");
    let mut export = |name: &str, value: &str| script += &format!("export {name}=\"{value}\"\n");
    let root_url = "http://127.0.0.1:$_port";
    let versioned_url = &format!("{root_url}/v1");
    export("BASHLOOP_PROXY_URL", root_url);
    export("BASHLOOP_PROXY_KEY", dummy_key);
    // Every other provider is reached through OpenAI's APIs.
    if provider.name != "anthropic" {
        export("OPENAI_BASE_URL", versioned_url);
        export("OPENAI_API_BASE", versioned_url);
        export("OPENAI_API_KEY", dummy_key);
    }
    for name in &provider.url_variables {
        // A provider's clients add its suffix themselves.
        export(name, if provider.url_suffix.is_empty() { versioned_url } else { root_url });
    }
    export(provider.key_variables[0], dummy_key);
    // An image or an engine may configure an HTTP proxy, which loopback must bypass.
    for name in ["no_proxy", "NO_PROXY"] {
        export(name, &format!("127.0.0.1${{{name}:+,${name}}}"));
    }
    script
}
