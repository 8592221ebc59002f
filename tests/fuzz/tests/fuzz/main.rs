//! No file and no guest may panic or hang the host.

mod boards;
mod firmware;
mod random_mote;
mod random_pc;
mod recordings;
