//! What the user asks of an audit.

pub mod options;
pub mod rules;
pub mod secret;
