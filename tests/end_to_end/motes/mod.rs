//! Motes and their networks.

mod board;
mod events;
mod firmware;
mod lab;
mod network;
mod taint;
