//! Finds out where the program listens, for `--via network`.

use std::collections::HashMap;
use std::net::SocketAddrV4;

use sysemu_linux::AddressSpace;

use super::syscalls::SystemCall;

/// The program's sockets.
#[derive(Default)]
pub struct Listeners {
    /// The first address at which it has listened.
    pub first: Option<SocketAddrV4>,
    /// The address that each descriptor was last bound to, if that was an Internet address.
    bound: HashMap<u32, Option<SocketAddrV4>>,
}

impl Listeners {
    /// Notes a call by the process whose `memory` this gives.
    pub fn see<'a>(&mut self, call: &SystemCall, memory: impl FnOnce() -> Option<AddressSpace<'a>>) {
        if let Some(descriptor) = call.binds() {
            self.bound.insert(descriptor, memory().and_then(|memory| call.bound_address(&memory)));
        }
        self.first = self.first.or_else(|| *self.bound.get(&call.listens()?)?);
    }
}
