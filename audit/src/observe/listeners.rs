//! Finds out where the program listens, for `--via network`.

use std::collections::HashMap;
use std::net::SocketAddrV4;

use sysemu_linux::{Process, SystemCall, Vmi};

/// The program's sockets.
#[derive(Default)]
pub struct Listeners {
    /// The first address at which it has listened.
    pub first: Option<SocketAddrV4>,
    /// The address that each descriptor was last bound to, if that was an Internet address.
    bound: HashMap<u32, Option<SocketAddrV4>>,
}

impl Listeners {
    pub fn see(&mut self, call: &SystemCall, guest: Vmi, caller: &Process) {
        self.bound.extend(call.binding(guest, caller));
        self.first = self.first.or_else(|| *self.bound.get(&call.listening_socket()?)?);
    }
}
