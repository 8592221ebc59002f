//! IEEE 802.15.4 frames, from their frame control field on.

/// The longest frame without its checksum.
pub const MAX_BODY_BYTES: usize = 125;

const BEACON: u8 = 0;
const ACKNOWLEDGEMENT: u8 = 2;
const SECURED: u8 = 0x08;
const PENDING: u8 = 0x10;
const ACKNOWLEDGE: u8 = 0x20;
const BROADCAST: [u8; 2] = [0xff; 2];

/// The frame check sequence, which is sent low byte first. Over a whole good frame it is zero.
pub fn checksum(bytes: impl IntoIterator<Item = u8>) -> u16 {
    // Eight steps of the polynomial x^16 + x^12 + x^5 + 1 at once.
    bytes.into_iter().fold(0, |crc, byte| {
        let low = crc as u8 ^ byte;
        let mixed = u16::from(low ^ low << 4);
        crc >> 8 ^ mixed << 8 ^ mixed << 3 ^ mixed >> 4
    })
}

/// `control` is the frame's first byte.
pub fn wants_acknowledgement(control: u8) -> bool {
    control & ACKNOWLEDGE != 0
}

/// Likewise.
pub fn is_secured(control: u8) -> bool {
    control & SECURED != 0
}

/// The frame control field of an acknowledgement.
pub fn acknowledgement_control(pending: bool) -> [u8; 2] {
    [ACKNOWLEDGEMENT | if pending { PENDING } else { 0 }, 0]
}

/// Who a radio is, for address recognition (datasheet, section 17).
pub struct Identity<'a> {
    pub pan: &'a [u8],
    pub short_address: &'a [u8],
    pub long_address: &'a [u8],
    pub is_coordinator: bool,
    pub accepts_reserved_types: bool,
    pub accepts_all_beacons: bool,
}

impl Identity<'_> {
    /// Whether the frame that starts with `header` is for this radio, or `None` if that takes more of it.
    pub fn accepts(&self, header: &[u8]) -> Option<bool> {
        let (kind, destination_mode) = (header.first()? & 7, header.get(1)? >> 2 & 3);
        let pan = || header.get(3..5);
        let is_for = |address: &[u8]| {
            Some((pan()? == self.pan || pan()? == BROADCAST) && header.get(5..5 + address.len())? == address)
        };
        match (kind, destination_mode) {
            (4.., _) => Some(self.accepts_reserved_types),
            (ACKNOWLEDGEMENT, _) => Some(true),
            (BEACON, _) => Some(pan()? == self.pan || self.accepts_all_beacons),
            (_, 0) => Some(pan()? == self.pan && self.is_coordinator),
            (_, 2) => Some(is_for(self.short_address)? || is_for(&BROADCAST)?),
            (_, 3) => is_for(self.long_address),
            _ => Some(false),
        }
    }
}
