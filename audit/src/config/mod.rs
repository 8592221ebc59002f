//! What the user asks of an audit.

pub mod inputs;
pub mod options;
mod places;
pub mod rules;
pub mod secret;
pub mod template;
pub mod twin;
