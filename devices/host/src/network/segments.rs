//! Cuts TCP segments where the parts of a message meet, since all of a segment's data carries one tag.

use smoltcp::wire::{EthernetFrame, EthernetProtocol, IpProtocol, Ipv4Packet, TcpPacket, TcpSeqNumber};

/// A message on its way to the guest, over a connection of its own.
pub struct PartedMessage {
    port: u16,
    /// Where in the message each part ends.
    ends: Vec<usize>,
    /// The number of its first byte, once the connection has been opened.
    start: Option<TcpSeqNumber>,
}

impl PartedMessage {
    /// The message that leaves from `port`, and whose parts have these lengths.
    pub fn new(port: u16, lengths: impl IntoIterator<Item = usize>) -> Self {
        let ends = lengths.into_iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        Self { port, ends: ends.collect(), start: None }
    }

    /// Sees each frame for the guest. For one with data of this message, returns the frames that take its place, each
    /// with the index of its part.
    pub fn split(&mut self, frame: &[u8]) -> Option<Vec<(usize, Vec<u8>)>> {
        let ethernet = EthernetFrame::new_checked(frame).ok().filter(|it| it.ethertype() == EthernetProtocol::Ipv4)?;
        let ip = Ipv4Packet::new_checked(ethernet.payload()).ok().filter(|it| it.next_header() == IpProtocol::Tcp)?;
        let tcp = TcpPacket::new_checked(ip.payload()).ok().filter(|it| it.src_port() == self.port)?;
        if tcp.syn() {
            self.start = Some(tcp.seq_number() + 1);
        }
        let data = Some(tcp.payload()).filter(|data| !data.is_empty())?;
        let (headers, offset) = (&frame[..frame.len() - data.len()], tcp.seq_number() - self.start?);
        let (mut frames, mut done) = (Vec::new(), 0);
        for (part, end) in self.ends.iter().enumerate() {
            let end = end.saturating_sub(offset).min(data.len());
            if end > done {
                frames.push((part, segment(headers, &data[done..end], done, end == data.len())));
                done = end;
            }
        }
        Some(frames)
    }
}

/// The frame for `data`, which lay `offset` bytes into that of `headers`.
fn segment(headers: &[u8], data: &[u8], offset: usize, is_last: bool) -> Vec<u8> {
    let mut frame = EthernetFrame::new_unchecked([headers, data].concat());
    let length = frame.payload_mut().len() as u16;
    let mut ip = Ipv4Packet::new_unchecked(frame.payload_mut());
    ip.set_total_len(length);
    ip.fill_checksum();
    let (source, destination) = (ip.src_addr().into(), ip.dst_addr().into());
    let mut tcp = TcpPacket::new_unchecked(ip.payload_mut());
    tcp.set_seq_number(tcp.seq_number() + offset);
    tcp.set_fin(tcp.fin() && is_last);
    tcp.set_psh(tcp.psh() && is_last);
    tcp.fill_checksum(&source, &destination);
    frame.into_inner()
}
