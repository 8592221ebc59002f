//! Turns TinyOS's serial frames (TEP 113) into text, and leaves all other bytes as they are.

use sysemu_core::Nanos;

const FLAG: u8 = 0x7e;
const ESCAPE: u8 = 0x7d;
const ACKNOWLEDGEMENT: u8 = 0x43;
/// It has a sequence number, and asks for an acknowledgement.
const NUMBERED_PACKET: u8 = 0x44;
const PACKET: u8 = 0x45;
const ACTIVE_MESSAGE: u8 = 0;
/// The type of the active messages that `printf` sends.
const PRINTF: u8 = 100;
/// A packet of 255 bytes with its header and checksum, all escaped.
const MAX_FRAME_BYTES: usize = 2 * 270;
/// What may be a frame is taken for text after such a pause.
const TIMEOUT: u64 = 100_000_000;

#[derive(Clone, Default)]
pub struct SerialFrames {
    /// From a flag on.
    held: Vec<u8>,
    /// When the last byte came.
    last: Nanos,
    /// Whether the flag that is held has ended a frame. It may begin the next one too.
    follows_frame: bool,
    is_mid_line: bool,
}

impl SerialFrames {
    /// What to show of `bytes`, and of those held back before.
    pub fn decode(&mut self, bytes: &[u8], time: Nanos) -> Vec<u8> {
        let mut text = Vec::new();
        self.last = time;
        for &byte in bytes {
            if byte == FLAG {
                let decoded = self.held.get(1..).and_then(packet_of).map(|packet| self.describe(&packet));
                let is_frame = decoded.is_some();
                let shown = decoded.unwrap_or_else(|| self.take_held());
                self.show(&shown, &mut text);
                (self.held, self.follows_frame) = (vec![FLAG], is_frame);
                continue;
            }
            self.held.push(byte);
            let may_be_frame = matches!(self.held[..], [FLAG, ACKNOWLEDGEMENT..=PACKET, ..]);
            if !may_be_frame || self.held.len() > MAX_FRAME_BYTES {
                let shown = self.take_held();
                self.show(&shown, &mut text);
            }
        }
        text
    }

    /// What has been held back for too long by `now`.
    pub fn release(&mut self, now: Nanos) -> Vec<u8> {
        let mut text = Vec::new();
        if self.last.0.saturating_add(TIMEOUT) <= now.0 && self.held.len() > usize::from(self.follows_frame) {
            let shown = self.take_held();
            self.show(&shown, &mut text);
        }
        text
    }

    fn take_held(&mut self) -> Vec<u8> {
        self.held.drain(..).skip(std::mem::take(&mut self.follows_frame).into()).collect()
    }

    fn show(&mut self, bytes: &[u8], text: &mut Vec<u8>) {
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |&last| last != b'\n');
        text.extend(bytes);
    }

    fn describe(&self, packet: &[u8]) -> Vec<u8> {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!(" {byte:02x}")).collect::<String>();
        let line = match packet {
            [ACKNOWLEDGEMENT, sequence] => format!("acknowledgement {sequence}"),
            [NUMBERED_PACKET, _, body @ ..] | [PACKET, body @ ..] => match *body {
                [ACTIVE_MESSAGE, _, _, _, _, _, _, PRINTF, ref text @ ..] => {
                    return text.iter().copied().filter(|&byte| byte != 0).collect();
                }
                [ACTIVE_MESSAGE, to_high, to_low, from_high, from_low, _, group, kind, ref payload @ ..] => {
                    let [to, from] = [[to_high, to_low], [from_high, from_low]].map(u16::from_be_bytes);
                    format!("message {kind:#04x} from {from} to {to}, group {group:#04x}:{}", hex(payload))
                }
                _ => format!("packet:{}", hex(body)),
            },
            _ => format!("frame:{}", hex(packet)),
        };
        format!("{}{line}\n", if self.is_mid_line { "\n" } else { "" }).into()
    }
}

/// What lies between two flags, without its escapes and its checksum, if that is right.
fn packet_of(frame: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut escaped) = (Vec::new(), frame.iter());
    while let Some(&byte) = escaped.next() {
        bytes.push(if byte == ESCAPE { escaped.next()? ^ 0x20 } else { byte });
    }
    let (packet, &checksum) = bytes.split_last_chunk()?;
    // It is the radio's CRC with the bits in the opposite order.
    let expected = sysemu_micaz::checksum(packet.iter().map(|byte| byte.reverse_bits())).reverse_bits();
    (packet.len() >= 2 && u16::from_le_bytes(checksum) == expected).then(|| packet.to_vec())
}
