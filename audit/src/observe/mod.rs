//! Watches the program as it runs, and collects the evidence.

pub mod auditor;
pub mod discards;
pub mod evidence;
pub mod functions;
pub mod key_swap;
pub mod listeners;
pub mod lookups;
pub mod made_key;
pub mod missing_folders;
pub mod output;
pub mod preexisting;
pub mod probe;
pub mod releases;
pub mod snapshot;
pub mod stream;
pub mod user_memory;
