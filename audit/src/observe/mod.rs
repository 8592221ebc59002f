//! Watches the program as it runs, and collects the evidence.

pub mod auditor;
pub mod calls;
pub mod evidence;
pub mod listeners;
pub mod lookups;
pub mod made_key;
pub mod output;
pub mod preexisting;
pub mod probe;
pub mod releases;
pub mod syscalls;
