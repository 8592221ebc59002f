//! Traces and files that are not what they should be.

use sysemu_images::Firmware;
use sysemu_sparse::{Error, Graph, Options, Program, instrument, reconstruct};

use crate::lab::{SECOND, firmware, instrumented, run};

pub const PAGE_BYTES: usize = 264;
pub const RECORD_BYTES: usize = 256;

fn rounds() -> u64 {
    sysemu_fuzz::quick_or_long(400, 20_000)
}

/// Traced firmware, and the pages that it has filled.
fn traced_run() -> (Firmware, Vec<u8>) {
    let traced = instrumented(&firmware("scheduler"), &Options::default());
    let mut flash = run(&[&traced], 0, 2 * SECOND).flash;
    let bytes = reconstruct(&Program::new(&traced).unwrap(), &flash).unwrap().trace_bytes;
    flash.truncate(bytes / RECORD_BYTES * PAGE_BYTES);
    (traced, flash)
}

/// Changes a byte of the records, and the running sums of each page to match.
pub fn forge(flash: &mut [u8], index: usize, value: u8) {
    let old = std::mem::replace(&mut flash[index / RECORD_BYTES * PAGE_BYTES + index % RECORD_BYTES], value);
    let change = u16::from(value).wrapping_sub(old.into());
    for (number, page) in flash.chunks_mut(PAGE_BYTES).enumerate().skip(index / RECORD_BYTES) {
        let weights = [1, ((number + 1) * RECORD_BYTES - index) as u16];
        for (sum, weight) in page[RECORD_BYTES + 1..].as_chunks_mut().0.iter_mut().zip(weights) {
            *sum = u16::from_le_bytes(*sum).wrapping_add(change.wrapping_mul(weight)).to_le_bytes();
        }
    }
}

#[test]
fn a_damaged_page_only_shortens_the_answer() {
    let (traced, flash) = traced_run();
    let program = Program::new(&traced).unwrap();
    let whole = reconstruct(&program, &flash).unwrap();
    for at in (0..flash.len()).step_by(7) {
        let mut damaged = flash.clone();
        damaged[at] ^= 1 << (at % 8);
        match reconstruct(&program, &damaged) {
            Ok(part) => assert!(whole.sequence.starts_with(&part.sequence), "byte {at}"),
            Err(error) => assert!(matches!(error, Error::NoTrace | Error::NoSnapshot), "byte {at}: {error}"),
        }
    }
}

#[test]
fn fuzzed_records_with_right_sums_never_panic() {
    let ((traced, flash), mut refused, mut cut_short) = (traced_run(), 0, 0);
    let program = Program::new(&traced).unwrap();
    for mut random in (0..rounds()).map(fastrand::Rng::with_seed) {
        let mut forged = flash.clone();
        for _ in 0..random.usize(1..4) {
            let value = [random.u8(..), random.u8(0x40..0x48), 0, 0xff][random.usize(..4)];
            forge(&mut forged, random.usize(..flash.len() / PAGE_BYTES * RECORD_BYTES), value);
        }
        match reconstruct(&program, &forged) {
            Ok(result) => cut_short += u64::from(!result.exact),
            Err(error) => refused += u64::from(matches!(error, Error::DamagedTrace(_))),
        }
    }
    assert!(refused > rounds() / 10 && cut_short > rounds() / 10, "{refused} refused, {cut_short} cut short");
}

#[test]
fn fuzzed_firmware_never_panics() {
    let (original, (traced, flash)) = (firmware("scheduler"), traced_run());
    let mut answers = 0;
    for mut random in (0..rounds()).map(fastrand::Rng::with_seed) {
        for firmware in [&original, &traced] {
            let mut file = firmware.elf.clone().unwrap();
            for _ in 0..random.usize(1..8) {
                let at = random.usize(..file.len());
                file[at] = random.u8(..);
            }
            let Ok(firmware) = Firmware::parse(&file) else { continue };
            let Ok(program) = Program::new(&firmware) else { continue };
            let made = instrument(&Graph::new(&program, Default::default()), &Options::default());
            answers += u64::from(made.is_ok()) + u64::from(reconstruct(&program, &flash).is_ok());
        }
    }
    assert!(answers > rounds() / 2, "{answers}");
}

#[test]
fn the_wrong_file_is_refused() {
    let (traced, flash) = traced_run();
    let other =
        instrumented(&firmware("scheduler"), &Options { interrupts_per_snapshot: Some(9), ..Options::default() });
    assert!(matches!(reconstruct(&Program::new(&other).unwrap(), &flash), Err(Error::NoTrace)));
    assert!(matches!(reconstruct(&Program::new(&firmware("blink")).unwrap(), &flash), Err(Error::NotInstrumented)));
    let again = instrument(&Graph::new(&Program::new(&traced).unwrap(), Default::default()), &Options::default());
    assert!(matches!(again, Err(Error::AlreadyInstrumented)));
}
