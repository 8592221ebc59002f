//! The virtio network card.
//!
//! It offloads checksums both ways, so that the guest's kernel never sums a secret into its headers.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use sysemu_core::Channel;

use super::packet;
use super::queue::{NO_REPLY, Queue};
use super::transport::{Device, Virtio};
use crate::dma::Dma;
use crate::fifo::{Fifo, TaggedByte, tags, values};

const MAC_ADDRESS: [u8; 6] = [0x52, 0x54, 0x00, 0x12, 0x34, 0x56];

const RECEIVE: usize = 0;
const TRANSMIT: usize = 1;
/// Frames beyond this many are dropped while the driver offers no buffer.
const MAX_WAITING_FRAMES: usize = 256;

const FEATURE_CHECKSUM: u64 = 1 << 0;
const FEATURE_GUEST_CHECKSUM: u64 = 1 << 1;
const FEATURE_MAC: u64 = 1 << 5;

const HEADER_SIZE: usize = 12;
/// The offsets of the header's fields (section 5.1.6).
const FLAGS: usize = 0;
const CHECKSUM_START: usize = 6;
const CHECKSUM_OFFSET: usize = 8;
const BUFFER_COUNT: usize = 10;

const NEEDS_CHECKSUM: u8 = 1;
const DATA_VALID: u8 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct NetworkCard {
    /// Received frames, each after its virtio header.
    waiting: Fifo,
    waiting_lengths: VecDeque<usize>,
}

fn outgoing_frame(mut message: Vec<TaggedByte>) -> Option<Vec<TaggedByte>> {
    let header = message.first_chunk::<HEADER_SIZE>()?.map(|byte| byte.value);
    let mut frame = message.split_off(HEADER_SIZE);
    if header[FLAGS] & NEEDS_CHECKSUM != 0 {
        let field = |offset: usize| u16::from_le_bytes([header[offset], header[offset + 1]]).into();
        packet::insert_checksum(&mut frame, field(CHECKSUM_START), field(CHECKSUM_OFFSET))?;
    }
    Some(frame)
}

impl NetworkCard {
    fn deliver(&mut self, queue: &mut Queue, dma: &mut Dma) {
        while let Some(&length) = self.waiting_lengths.front()
            && let Some(chain) = queue.pop(dma)
        {
            let frame: Vec<_> = self.waiting.take(length).collect();
            queue.finish(&chain, [&values(&frame), &tags(&frame)], dma);
            self.waiting_lengths.pop_front();
        }
    }
}

impl Device for NetworkCard {
    const TYPE: u16 = 1;
    const PCI_CLASS: u32 = 0x02_00_00;
    const FEATURES: u64 = FEATURE_CHECKSUM | FEATURE_GUEST_CHECKSUM | FEATURE_MAC;

    fn config() -> Vec<u8> {
        MAC_ADDRESS.to_vec()
    }

    fn notify(&mut self, queues: &mut [Queue; 2], dma: &mut Dma) {
        self.deliver(&mut queues[RECEIVE], dma);
        for chain in queues[TRANSMIT].pop_all(dma) {
            if let Some(frame) = chain.read(dma).and_then(outgoing_frame) {
                dma.ask_host(Channel::Network, &frame);
            }
            queues[TRANSMIT].finish(&chain, NO_REPLY, dma);
        }
    }
}

impl Virtio<NetworkCard> {
    /// Takes a frame from the network. Only a TCP payload keeps its tags: tainted sequence numbers and
    /// lengths would spread through the whole network stack.
    pub fn receive(&mut self, frame: &[TaggedByte], dma: &mut Dma) {
        let card = &mut self.device;
        if !self.queues[RECEIVE].enabled || card.waiting_lengths.len() >= MAX_WAITING_FRAMES {
            return;
        }
        let payload = packet::tcp_payload(&values(frame));
        let mut header = [0; HEADER_SIZE];
        if payload.is_some() && self.driver_features & FEATURE_GUEST_CHECKSUM != 0 {
            header[FLAGS] = DATA_VALID;
        }
        header[BUFFER_COUNT] = 1;
        let payload = payload.unwrap_or_default();
        let bytes = frame.iter().enumerate();
        card.waiting.extend(header.map(TaggedByte::clean));
        card.waiting
            .extend(bytes.map(|(at, &byte)| if payload.contains(&at) { byte } else { TaggedByte::clean(byte.value) }));
        card.waiting_lengths.push_back(HEADER_SIZE + frame.len());
        card.deliver(&mut self.queues[RECEIVE], dma);
    }

    pub fn has_sent(&self) -> bool {
        self.queues[TRANSMIT].has_been_used()
    }

    pub fn fifo(&self) -> &Fifo {
        &self.device.waiting
    }

    pub fn fifo_mut(&mut self) -> &mut Fifo {
        &mut self.device.waiting
    }
}
