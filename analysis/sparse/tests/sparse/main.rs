//! Reconstructions against what the emulator saw run.

mod branches;
mod damage;
mod exactness;
mod graph;
mod lab;
