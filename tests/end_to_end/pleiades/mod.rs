//! `sysemu compile`, and its firmware on networks of motes.

mod command;
mod examples;
mod failures;
mod lab;
mod language;
mod random;
