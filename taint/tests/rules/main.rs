//! Runs every rule of the taint pass on both engines, and compares the tags with what the values really do.

mod bench;
mod catalogue;
mod policies;
mod positions;
mod properties;
mod speculation;
