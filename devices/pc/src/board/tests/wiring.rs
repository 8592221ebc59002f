use sysemu_core::{Bus, Channel, Halt, Tagged, Target};
use sysemu_ir::Width::{W8, W16, W32};

use super::Bench;
use crate::fifo::tests::SECRET;

#[test]
fn a_key_interrupts_through_the_pic_or_the_io_apic() {
    for through_apic in [false, true] {
        let mut bench = Bench::new();
        if through_apic {
            bench.store(0xfec0_0000, 0x12);
            bench.store(0xfec0_0010, 0x41);
        } else {
            bench.output(0x21, !0x02);
        }
        bench.input_secret(Channel::Keyboard, &[0x1e]);
        assert!(!bench.chipset.interrupt_pending());
        bench.wait(1_000_000, u64::MAX);
        assert!(bench.chipset.interrupt_pending());
        assert_eq!(bench.chipset.acknowledge_interrupt(0), if through_apic { 0x41 } else { 0x09 });
        assert_eq!(bench.read(Target::Port(0x60), W8), Tagged::byte(0x1e, SECRET));
    }
}

#[test]
fn the_transfer_device_carries_tags_both_ways_and_stops_at_a_flush() {
    let mut bench = Bench::new();
    bench.input_secret(Channel::Transfer, b"abcde");
    assert_eq!(bench.read(Target::Port(0x524), W32), Tagged::clean(5));
    let word = bench.read(Target::Port(0x520), W32);
    bench.write(Target::Port(0x520), W32, word);
    bench.output(0x520, b'!');
    assert!(!bench.chipset.needs_board());
    bench.output(0x528, 0);
    assert!(bench.chipset.needs_board());
    let output = bench.chipset.outbox.take().remove(0);
    assert_eq!((output.bytes, output.tags), (b"abcd!".to_vec(), vec![SECRET, SECRET, SECRET, SECRET, 0]));
}

#[test]
fn a_row_from_the_transfer_device_is_whole_and_without_tags_or_is_not_taken() {
    for width in [W8, W16, W32] {
        let (mut bench, mut row) = (Bench::new(), [0; 12]);
        bench.chipset.input(Channel::Transfer, b"abcdefghijkl", 0, &mut bench.ram, bench.now);
        bench.input_secret(Channel::Transfer, b"mnop");
        let first = bench.read(Target::Port(0x520), width).low().to_le_bytes();
        let (size, rest) = (width.bytes(), 12 - width.bytes());
        assert!(!bench.chipset.read_row(0x520, size, &mut row) && !bench.chipset.read_row(0x524, size, &mut row[..4]));
        assert!(bench.chipset.read_row(0x520, size, &mut row[..rest]));
        assert_eq!([&first[..size], &row[..rest]].concat(), b"abcdefghijkl");
        assert_eq!(bench.read(Target::Port(0x520), W8), Tagged::byte(b'm', SECRET));
        assert!(!bench.chipset.read_row(0x520, size, &mut row[..4]));
    }
}

#[test]
fn tags_are_saved_apart_and_a_byte_that_was_read_is_not_saved() {
    let (mut bench, mut restored) = (Bench::new(), Bench::new());
    let empty = bench.chipset.save();
    bench.input_secret(Channel::Transfer, b"key!");
    restored.chipset.restore(&bench.chipset.save()).unwrap();
    assert!(restored.chipset.buffers().iter().flat_map(|buffer| &buffer.tags).all(|&tag| tag == 0));
    restored.chipset.restore_tags(&[bench.chipset.save_tags()]).unwrap();
    assert_eq!(restored.chipset.buffers(), bench.chipset.buffers());
    bench.read(Target::Port(0x520), W32);
    assert_eq!(bench.chipset.save(), empty);
    assert!(bench.chipset.restore_tags(&[restored.chipset.save_tags()]).is_err());
}

#[test]
fn each_way_to_reset_or_power_off_halts() {
    for (port, width, value, halt) in [
        (0x64, W8, 0xfe, Some(Halt::Reset)),
        (0x92, W8, 0x03, Some(Halt::Reset)),
        (0xcf9, W8, 0x06, Some(Halt::Reset)),
        (0xcf8, W32, 0x8000_0600, None),
        (0x604, W16, 0x2000, Some(Halt::PowerOff)),
    ] {
        let mut bench = Bench::new();
        bench.write(Target::Port(port), width, Tagged::clean(value));
        assert_eq!((bench.chipset.needs_board(), bench.chipset.power.halt), (halt.is_some(), halt));
    }
}

#[test]
fn a_bar_can_be_sized_and_moved() {
    let mut bench = Bench::new();
    let mut config = |slot: u64, offset, value: Option<u64>| {
        bench.write(Target::Port(0xcf8), W32, Tagged::clean(1 << 31 | slot << 11 | offset));
        value.into_iter().for_each(|value| bench.write(Target::Port(0xcfc), W32, Tagged::clean(value)));
        bench.read(Target::Port(0xcfc), W32).low()
    };
    assert_eq!((config(3, 0x08, None) >> 8, config(4, 0, None)), (0x01_08_02, 0xffff_ffff));
    assert_eq!(config(3, 0x10, Some(0xffff_ffff)), 0xffff_c000);
    config(3, 0x10, Some(0xfe80_0000));
    assert_eq!((bench.load(0xfe80_0008), bench.load(0xfe03_0008)), (0x1_0400, 0xffff_ffff));
}
