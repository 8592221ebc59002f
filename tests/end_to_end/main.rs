//! The command as its users run it.

mod analyses;
mod audit_cases;
mod audit_options;
mod audit_redaction;
mod audit_reports;
mod audit_support;
mod drives;
mod errors;
mod fixtures;
mod functions;
mod futures;
mod gdb;
mod host_folders;
mod legacy;
mod limits;
mod linux;
mod motes;
mod network;
mod real_software;
mod support;
mod survival;
mod terminal;
mod tiny;
mod writers;
