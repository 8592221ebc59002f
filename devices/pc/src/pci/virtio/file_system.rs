//! The virtio file system device. It passes FUSE requests to the host, and the replies back, unread.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sysemu_core::Channel;

use super::queue::{Chain, MAX_SIZE, NO_REPLY, Queue};
use super::transport::{Device, Virtio};
use crate::dma::Dma;
use crate::fifo::values;

/// The name under which the guest mounts the host's folders.
pub const MOUNT_TAG: &str = "host";

/// Carries FORGET and INTERRUPT, which have no reply and which the host has no use for.
const HIGH_PRIORITY: usize = 0;
const REQUESTS: usize = 1;
/// Where requests and replies have their number.
const NUMBER: Range<usize> = 8..16;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileSystem {
    /// Requests that the host has yet to answer, by their FUSE number.
    unanswered: Vec<(Vec<u8>, Chain)>,
}

impl Device for FileSystem {
    const TYPE: u16 = 26;
    const PCI_CLASS: u32 = 0x01_80_00;
    const FEATURES: u64 = 0;

    fn config() -> Vec<u8> {
        let mut config = MOUNT_TAG.as_bytes().to_vec();
        config.resize(36, 0);
        let request_queues = 1u32;
        config.extend(request_queues.to_le_bytes());
        config
    }

    fn notify(&mut self, queues: &mut [Queue; 2], dma: &mut Dma) {
        for chain in queues[HIGH_PRIORITY].pop_all(dma) {
            queues[HIGH_PRIORITY].finish(&chain, NO_REPLY, dma);
        }
        for chain in queues[REQUESTS].pop_all(dma) {
            let request = chain.read(dma).unwrap_or_default();
            match request.get(NUMBER).map(values).filter(|_| self.unanswered.len() < MAX_SIZE.into()) {
                Some(number) => {
                    self.unanswered.push((number, chain));
                    dma.ask_host(Channel::Filesystem, &request);
                }
                None => queues[REQUESTS].finish(&chain, NO_REPLY, dma),
            }
        }
    }
}

impl Virtio<FileSystem> {
    /// Takes the host's reply to a request.
    pub fn receive(&mut self, reply: &[u8], tag: u8, dma: &mut Dma) {
        let (number, unanswered) = (reply.get(NUMBER), &mut self.device.unanswered);
        if let Some(index) = unanswered.iter().position(|request| Some(&request.0[..]) == number) {
            self.queues[REQUESTS].finish(&unanswered.remove(index).1, [reply, &vec![tag; reply.len()]], dma);
        }
    }
}
