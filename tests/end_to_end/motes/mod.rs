//! Motes and their networks.

mod board;
mod events;
mod firmware;
pub mod lab;
mod network;
mod page;
mod radio;
mod restarts;
mod taint;
