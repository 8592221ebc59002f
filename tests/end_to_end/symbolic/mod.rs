//! `explore`, `states` and `manipulate`, and the engine below them.

mod explore;
mod lab;
mod manipulate;
mod semantics;
mod states;
