use sysemu_core::{Bus, Channel, PhysAddr};

use super::{Bench, RAM_BYTES};
use crate::DiskRequest;
use crate::fifo::tests::SECRET;

pub(super) const BAR: u64 = 0xfe03_0000;
const WRITE: u64 = 1;
const READ: u64 = 2;
const ENTRIES: u64 = 4;

/// Queue `n` has its submissions at page `2n + 1` and its completions in the page after.
pub(super) struct Driver {
    pub bench: Bench,
    submitted: [u64; 2],
}

impl Driver {
    pub fn new(mut bench: Bench) -> Self {
        for (register, value) in [(0x24, (ENTRIES - 1) * 0x1_0001), (0x28, 0x1000), (0x30, 0x2000), (0x14, 1)] {
            bench.store(BAR + register, value);
        }
        let mut driver = Driver { bench, submitted: [0; 2] };
        for (opcode, address, flags) in [(5, 0x4000, 3), (1, 0x3000, 0x1_0001)] {
            driver.submit(0, [opcode, 0, 0, address, 0, flags << 32 | (ENTRIES - 1) << 16 | 1, 0]);
            assert_eq!(driver.status(0), Some(0));
        }
        driver
    }

    fn submit(&mut self, queue: u64, command: [u64; 7]) {
        let count = &mut self.submitted[queue as usize];
        self.bench.put(0x1000 + queue * 0x2000 + *count % ENTRIES * 64, &command);
        *count += 1;
        self.bench.store(BAR + 0x1000 + queue * 8, *count % ENTRIES);
    }

    /// Consumes the last command's completion, if it is there.
    fn status(&mut self, queue: u64) -> Option<u64> {
        let index = self.submitted[queue as usize] - 1;
        let status = self.bench.number(0x2000 + queue * 0x2000 + index % ENTRIES * 16 + 14, 2);
        (status & 1 != index / ENTRIES % 2).then(|| {
            assert!(self.bench.irq_is_requested(11));
            self.bench.store(BAR + 0x1004 + queue * 8, (index + 1) % ENTRIES);
            assert!(!self.bench.irq_is_requested(11));
            status >> 1 & 0x7ff
        })
    }

    fn transfer(&mut self, opcode: u64, namespace: u64, sector: u64, count: u64, pages: [u64; 2]) -> Option<u64> {
        self.submit(1, [namespace << 32 | opcode, 0, 0, pages[0], pages[1], sector, count - 1]);
        self.status(1)
    }
}

#[test]
fn tags_go_to_swap_and_come_back_through_a_page_list() {
    let mut driver = Driver::new(Bench::new());
    driver.bench.ram.write_tagged(PhysAddr(0x1_2005), b"key", &[SECRET, 0, SECRET]).unwrap();
    driver.bench.put(0x5000, &[0x1_1000, 0x1_2000]);
    assert_eq!(driver.transfer(WRITE, 2, 8, 24, [0x1_0000, 0x5000]), Some(0));
    assert_eq!(driver.bench.chipset.medium.tagged_pages().collect::<Vec<_>>(), [256 + 3]);
    assert_eq!(driver.transfer(READ, 2, 24, 1, [0x2_0ffc, 0x3_0000]), Some(0));
    let ram = &driver.bench.ram;
    assert_eq!(ram.read(PhysAddr(0x3_0001), 3), Some(&b"key"[..]));
    assert_eq!(ram.read_tags(PhysAddr(0x3_0001), 3), Some(&[SECRET, 0, SECRET][..]));
}

#[test]
fn the_image_is_asked_for_once_and_never_covers_a_write() {
    let mut driver = Driver::new(Bench::new());
    driver.bench.put(0x1_0000, &[0x77]);
    assert_eq!(driver.transfer(WRITE, 1, 5, 1, [0x1_0000, 0]), Some(0));
    assert_eq!(driver.transfer(READ, 1, 4, 3, [0x2_0000, 0]), None);
    let Bench { chipset, ram, .. } = &mut driver.bench;
    assert!(chipset.needs_board());
    assert_eq!(DiskRequest::parse(&chipset.outbox.take()[0].bytes), Some(DiskRequest { offset: 2048, length: 1536 }));
    chipset.input(Channel::Disk, &[0x11; 1536], 0, ram, 0);
    assert_eq!(driver.status(1), Some(0));
    assert_eq!([0, 512, 1024].map(|offset| driver.bench.number(0x2_0000 + offset, 1)), [0x11, 0x77, 0x11]);
    assert_eq!(driver.transfer(READ, 1, 4, 3, [0x2_0000, 0]), Some(0));
    assert_eq!(driver.bench.chipset.outbox.take(), []);
}

#[test]
fn bad_commands_get_their_status_codes() {
    let mut driver = Driver::new(Bench::new());
    for (opcode, namespace, sector, count, page, status) in [
        (0x7f, 2, 0, 1, 0, 0x01),
        (READ, 2, 0, 257, 0, 0x02),
        (WRITE, 2, 0, 1, RAM_BYTES as u64, 0x04),
        (READ, 3, 0, 1, 0, 0x0b),
        (READ, 2, 2047, 2, 0, 0x80),
        (WRITE, 1, u64::MAX, 2, 0, 0x80),
    ] {
        assert_eq!(driver.transfer(opcode, namespace, sector, count, [page, 0]), Some(status));
    }
}
