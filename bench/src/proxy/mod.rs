//! The metering proxy: the only thing that an external agent can reach. It relays the agent's
//! requests to the model's server, and records each as a step.

pub mod bridge;
pub mod connection;
pub mod environment;
pub mod meter;
pub mod policy;
pub mod relay;
pub mod server;
pub mod transcript;
pub mod upstream;
