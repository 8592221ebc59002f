//! Boots the distribution's kernel, and compares what we read from its RAM with what its programs and `/proc` say.

mod damage;
mod gaps;
mod machine;
mod owners;
mod processes;
mod stacks;
