//! `sysemu analyze` and `sysemu trace`, on programs with a fault and on their correct twins.

mod emissions;
mod lab;
mod memory;
mod memory_generated;
mod profile;
mod races;
mod runtimes;
mod stack;
mod timing;
mod trace;
