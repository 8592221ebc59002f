//! What a thread hands to a socket, a log or a terminal.

use std::ops::Range;

use sysemu_core::{PhysAddr, VirtAddr};
use sysemu_x86::registers::{RCX, RDI, RDX, RSI};

use crate::files::{PIPE, SOCKET, TYPE_BITS};
use crate::guest::Vmi;
use crate::hooks::Hook;
use crate::raw::{Object, PAGE_SIZE, Pages};

/// The sockets at which `syslog` and systemd's journal listen.
pub const LOG_SOCKETS: [&str; 3] = ["/dev/log", "/run/systemd/journal/socket", "/run/systemd/journal/dev-log"];

const AF_UNIX: u64 = 1;
/// Such a socket is the kernel's library of ciphers, and leads nowhere.
const AF_ALG: u64 = 38;
const SOCKET_PATH_BYTES: u64 = 108;
const TTY_DRIVER_TYPE_PTY: u64 = 4;

/// Where bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Socket,
    /// `syslog`, the journal or the kernel's log.
    Log,
    /// A console or a serial line. A pseudo-terminal only leads to another process.
    Terminal,
}

/// Bytes on their way out of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sent {
    pub destination: Destination,
    /// The parts of RAM that hold them, in order. Pages that are not in RAM are left out.
    pub parts: Vec<Range<PhysAddr>>,
}

impl<'a> Vmi<'a> {
    /// What is sent at `hook`.
    pub fn sent(&self, hook: Hook) -> Option<Sent> {
        let [first, second, third, fourth] = [RDI, RSI, RDX, RCX].map(|register| self.registers.get(register));
        let (destination, parts) = match hook {
            Hook::SendMessage => {
                let message = self.space.object("msghdr", second)?;
                let destination = self.destination(first, message.number("msg_name").filter(|&name| name != 0))?;
                (destination, self.iterated(message.field("msg_iter")?)?)
            }
            Hook::SendPage => {
                (self.destination(first, None)?, vec![self.in_pages(second, u64::from(third as u32), fourth)?])
            }
            Hook::WriteLog => (Destination::Log, self.iterated(self.space.object("iov_iter", second)?)?),
            Hook::WriteTerminal => {
                (self.space.object("tty_struct", first)?.number("driver->type")? != TTY_DRIVER_TYPE_PTY)
                    .then_some(())?;
                (Destination::Terminal, self.resident(third, fourth))
            }
            _ => return None,
        };
        Some(Sent { destination, parts })
    }

    /// An address that stands for the pipe or the event counter behind a descriptor of the current thread. Sockets all
    /// have the same one, since their peers are not followed. A file has none.
    pub fn channel(&self, descriptor: u32) -> Option<u64> {
        let table = self.current_task()?.follow("files->fdt")?;
        (u64::from(descriptor) < table.number("max_fds")?).then_some(())?;
        let file = table.follow("fd")?.neighbour(descriptor.into())?.target()?;
        match file.number("f_inode->i_mode")? & TYPE_BITS {
            PIPE => file.number("f_inode"),
            SOCKET => file.number("f_op"),
            _ if file.number("f_op") == self.kernel.symbols().address("eventfd_fops") => file.number("private_data"),
            _ => None,
        }
    }

    /// Where the `struct socket` at `socket` leads, or the `struct sockaddr` at `name`.
    fn destination(&self, socket: u64, name: Option<u64>) -> Option<Destination> {
        let socket = self.space.object("socket", socket)?.follow("sk")?;
        let family = socket.number("__sk_common.skc_family")?;
        let peer_name = || {
            let peer = self.space.object("unix_sock", socket.address)?.number("peer")?;
            Some(self.space.object("unix_sock", peer)?.field("addr->name")?.address)
        };
        // The path follows the two bytes of the family.
        let path = |name: u64| self.space.memory.text(name.wrapping_add(2), SOCKET_PATH_BYTES);
        let is_log = family == AF_UNIX && name.or_else(peer_name).is_some_and(|it| LOG_SOCKETS.contains(&&*path(it)));
        (family != AF_ALG).then_some(if is_log { Destination::Log } else { Destination::Socket })
    }

    /// What is left of a `struct iov_iter`.
    fn iterated(&self, iterator: Object<'a>) -> Option<Vec<Range<PhysAddr>>> {
        // Before Linux 5.14 the lowest bit of the type is the direction.
        let kind = iterator.number("iter_type").or_else(|| Some(iterator.number("type")? & !1))?;
        let is = |name: &str| self.space.types.btf.constant(name).map(u64::from) == Some(kind);
        let (mut skipped, mut left) = (iterator.number("iov_offset")?, iterator.number("count")?);
        // All kinds keep their pointer in one union, and a `kvec` is laid out as an `iovec` is.
        if is("ITER_UBUF") {
            return Some(self.resident(iterator.number("kvec")?.wrapping_add(skipped), left));
        }
        let (is_in_pages, mut parts) = (is("ITER_BVEC"), Vec::new());
        for segment in iterator.follow(if is_in_pages { "bvec" } else { "kvec" })?.run(iterator.number("nr_segs")?) {
            let offset = std::mem::take(&mut skipped);
            let length = segment.number(if is_in_pages { "bv_len" } else { "iov_len" })?.checked_sub(offset)?.min(left);
            if is_in_pages {
                let offset = segment.number("bv_offset")?.checked_add(offset)?;
                parts.push(self.in_pages(segment.number("bv_page")?, offset, length)?);
            } else {
                parts.extend(self.resident(segment.number("iov_base")?.wrapping_add(offset), length));
            }
            left -= length;
        }
        Some(parts)
    }

    /// Bytes that are counted from the start of the page whose `struct page` is at `pointer`.
    fn in_pages(&self, pointer: u64, offset: u64, length: u64) -> Option<Range<PhysAddr>> {
        let start = Pages::new(self.space)?.by_pointer(pointer)?.address.0.checked_add(offset)?;
        Some(PhysAddr(start)..PhysAddr(start.checked_add(length)?))
    }

    /// Bytes of the kernel or of the current process.
    fn resident(&self, start: u64, length: u64) -> Vec<Range<PhysAddr>> {
        let own = || self.address_space(&self.current()?.process);
        let memory = crate::is_user_address(VirtAddr(start)).then(own).flatten().unwrap_or(self.space.memory);
        let end = start.saturating_add(length.min(memory.ram().len() as u64));
        let part = |page: u64| {
            let (from, to) = (page.max(start), page.saturating_add(PAGE_SIZE).min(end));
            let physical = memory.translate(VirtAddr(from))?;
            Some(physical..physical + to.checked_sub(from)?)
        };
        (VirtAddr(start).page_start().0..end).step_by(PAGE_SIZE as usize).filter_map(part).collect()
    }
}
