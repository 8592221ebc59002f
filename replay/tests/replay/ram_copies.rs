//! Restores that map a copy of RAM.

use std::fs;

use sysemu_core::PAGE_BYTES;
use sysemu_replay::{Engine, RamCopy, Recorder, Replay, Rules, Spacing};

use crate::guests::{MEMORY, MILLISECOND, Scratch, TestGuest, fingerprint, press, wait};

#[test]
fn a_copy_changes_no_moment_whatever_it_holds_and_is_never_written() {
    let scratch = Scratch::new();
    let options = |name| scratch.options(name, Spacing::Automatic, Rules::default());
    let mut recorder = TestGuest::Tiny.start(MEMORY, Engine::Jit, options("boot.rec"));
    wait(&mut recorder, 20 * MILLISECOND);
    let ram = recorder.machine().memories()[0].bytes().to_vec();
    recorder.finish().unwrap();
    let boot = scratch.open("boot.rec");
    let mut recorder = Recorder::resume(&boot, boot.end().point(), Engine::Jit, options("run.rec")).unwrap();
    for keys in ["A", "B"] {
        press(&mut recorder, keys);
        wait(&mut recorder, 20 * MILLISECOND);
        recorder.checkpoint().unwrap();
    }
    recorder.finish().unwrap();

    let copy_of = |ram: &[u8]| {
        let mut file = Vec::new();
        let used = (0..ram.len() / PAGE_BYTES).filter(|page| page % 400 < 300);
        RamCopy::write(&mut file, ram, used).map(|()| file).unwrap()
    };
    let (whole, other) = (copy_of(&ram), ram.iter().map(|byte| byte ^ 1).collect::<Vec<_>>());
    let (cut, disordered) = (whole[..whole.len() - 1].to_vec(), [&whole[..4], &[0xff; 4], &whole[8..]].concat());
    let files = [(whole, true), (copy_of(&other), true), (copy_of(&other.repeat(2)), true)];
    for (file, is_mapped) in files.into_iter().chain([cut, disordered, vec![]].map(|file| (file, false))) {
        let (path, run) = (scratch.path(&boot.ram_copy_name()), scratch.open("run.rec"));
        fs::write(&path, &file).unwrap();
        let with_copy = run.clone().with_ram_copies(Some(scratch.path("")));
        let [mut plain, mut mapping] = [&run, &with_copy].map(|it| Replay::new(it).replayer().unwrap());
        let last = run.checkpoints().len() - 1;
        for number in [last - 1, 0, last] {
            for replayer in [&mut plain, &mut mapping] {
                replayer.restore(number).unwrap();
            }
            assert_eq!(fingerprint(mapping.machine()), fingerprint(plain.machine()), "checkpoint {number}");
        }
        mapping.restore(last - 2).and_then(|()| mapping.run_to(run.end().point(), None)).unwrap();
        assert_eq!(fingerprint(mapping.machine()), fingerprint(plain.machine()));
        assert_eq!(fs::read_to_string("/proc/self/maps").unwrap().contains(path.to_str().unwrap()), is_mapped);
        assert!(fs::read(&path).unwrap() == file);
    }
}
