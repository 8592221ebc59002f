//! `sysemu analyze` and `sysemu trace`, on programs with a fault and on their correct twins.

mod emissions;
mod lab;
mod profile;
mod races;
mod stack;
mod trace;
