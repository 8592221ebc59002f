//! The cable between the guest's card and the gateway's TCP/IP stack.

use std::collections::VecDeque;

use smoltcp::phy::{Device, DeviceCapabilities, Medium, RxToken, TxToken};
use smoltcp::time::Instant;

const MAX_FRAME: usize = 1514;

#[derive(Default)]
pub(super) struct Wire {
    pub from_guest: VecDeque<Vec<u8>>,
    pub to_guest: Vec<Vec<u8>>,
}

pub(super) struct ReceiveToken(Vec<u8>);

pub(super) struct TransmitToken<'a>(&'a mut Vec<Vec<u8>>);

impl RxToken for ReceiveToken {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(&self.0)
    }
}

impl TxToken for TransmitToken<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        let mut frame = vec![0; length];
        let result = fill(&mut frame);
        self.0.push(frame);
        result
    }
}

impl Device for Wire {
    type RxToken<'a> = ReceiveToken;
    type TxToken<'a> = TransmitToken<'a>;

    fn receive(&mut self, _: Instant) -> Option<(ReceiveToken, TransmitToken<'_>)> {
        Some((ReceiveToken(self.from_guest.pop_front()?), TransmitToken(&mut self.to_guest)))
    }

    fn transmit(&mut self, _: Instant) -> Option<TransmitToken<'_>> {
        Some(TransmitToken(&mut self.to_guest))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        (capabilities.medium, capabilities.max_transmission_unit) = (Medium::Ethernet, MAX_FRAME);
        capabilities
    }
}
