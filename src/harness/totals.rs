//! What a run has used, summed over its messages.

use crate::message::{Message, Reply, TokenCounts};

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub step_count: usize,
    pub elision_count: usize,
    pub summary_count: usize,
    /// In USD, without the replies whose cost is unknown.
    pub known_cost: f64,
    is_cost_missing: bool,
    known_tokens: TokenCounts,
    are_tokens_missing: bool,
}

impl Totals {
    pub fn from_messages<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        let mut totals = Self::default();
        for message in messages {
            totals.add_message(message);
        }
        totals
    }

    pub fn add_message(&mut self, message: &Message) {
        match message {
            Message::Assistant(reply) => {
                self.step_count += 1;
                self.add_usage(reply);
            }
            Message::Summary(_, reply) => {
                self.summary_count += 1;
                self.add_usage(reply);
            }
            Message::Elision(_) => self.elision_count += 1,
            _ => {}
        }
    }

    fn add_usage(&mut self, reply: &Reply) {
        self.known_cost += reply.cost.unwrap_or_default();
        self.is_cost_missing |= reply.cost.is_none();
        let tokens = reply.tokens.unwrap_or_default();
        self.known_tokens.input += tokens.input;
        self.known_tokens.cached += tokens.cached;
        self.known_tokens.output += tokens.output;
        self.are_tokens_missing |= reply.tokens.is_none();
    }

    /// `None` if the cost of any reply is unknown.
    pub fn get_cost(&self) -> Option<f64> {
        (!self.is_cost_missing).then_some(self.known_cost)
    }

    /// `None` if the token counts of any reply are unknown.
    pub fn get_tokens(&self) -> Option<TokenCounts> {
        (!self.are_tokens_missing).then_some(self.known_tokens)
    }
}
