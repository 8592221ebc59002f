//! What an audit says, and what it hides.

pub mod advice;
pub mod baseline;
pub mod encodings;
pub mod fingerprint;
pub mod frames;
pub mod model;
pub mod recorded_secrets;
pub mod redaction;
