//! Host folders, served read-only over the FUSE protocol.

mod server;
mod shares;
mod wire;

pub use server::FolderServer;
pub use shares::{GuestMount, ShareError, Shares};
