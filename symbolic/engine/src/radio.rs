//! Gives formulas to the bytes of a frame as a mote reads them from its radio.

use sysemu_avr::map;
use sysemu_core::{Channel, Machine, MemoryAccess};
use sysemu_micaz::DataRegister;
use sysemu_solver::Expr;

/// The data address that an access of a mote reaches, unless it reads flash.
pub fn data_address(access: &MemoryAccess) -> Option<u16> {
    let offset = if access.port { Some(access.address.0) } else { access.address.0.checked_sub(map::data(0).0) };
    offset?.try_into().ok()
}

/// The length of the header of an IEEE 802.15.4 frame: its control field, its sequence number and its addresses.
pub fn mac_header_bytes(frame: &[u8]) -> usize {
    const PAN_COMPRESSION: u8 = 0x40;
    let &[first, second, ..] = frame else { return frame.len() };
    let [destination, source] = [second >> 2 & 3, second >> 6].map(|mode| [0, 0, 4, 10][usize::from(mode)]);
    let shared = if first & PAN_COMPRESSION != 0 && source > 0 && destination > 0 { 2 } else { 0 };
    frame.len().min(3 + destination + source - shared)
}

/// Follows the reading of one frame from the receive FIFO.
pub struct FrameReader {
    /// From the length byte on.
    bytes: Vec<Expr>,
    next: usize,
    /// Whether the SPI has moved a byte since it was last read.
    is_fresh: bool,
    has_been_read: bool,
}

impl FrameReader {
    /// Has the radios of `machine` mark what comes from their FIFOs. Status bytes take the same way.
    pub fn prepare(machine: &mut dyn Machine) {
        machine.set_inner_tag(Channel::Radio, 1);
    }

    /// `body` has neither the length nor the checksum, and `length` counts its bytes.
    pub fn new(length: &Expr, body: impl IntoIterator<Item = Expr>) -> Self {
        let bytes = [length.add(&length.like(2_u8))].into_iter().chain(body).collect();
        Self { bytes, next: 0, is_fresh: false, has_been_read: false }
    }

    /// Whether the firmware has begun to read the frame.
    pub fn has_been_read(&self) -> bool {
        self.has_been_read
    }

    /// The formula for what `access` has read, if that is a byte of the frame.
    pub fn follow(&mut self, access: &MemoryAccess) -> Option<Expr> {
        if data_address(access).is_none() || DataRegister::of(access) != Some(DataRegister::Radio) {
            return None;
        }
        let is_fresh = std::mem::replace(&mut self.is_fresh, access.write);
        if access.write || access.tags.first().is_none_or(|&tag| tag == 0) {
            return None;
        }
        let fits = |index: usize| self.bytes.get(index).filter(|it| it.low() == u64::from(access.bytes[0])).cloned();
        if !is_fresh {
            return fits(self.next.checked_sub(1)?);
        }
        // Another frame may have come first, and begin alike.
        let index = if self.next < self.bytes.len() && fits(self.next).is_none() { 0 } else { self.next };
        let byte = fits(index);
        self.next = index + usize::from(byte.is_some() || index > 0);
        self.has_been_read |= byte.is_some();
        byte
    }
}
