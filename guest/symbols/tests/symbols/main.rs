//! Compares names, lines and symbols with those of binutils. The kernel's tables are tested on a running kernel, in
//! `sysemu-linux`.

use std::path::Path;
use std::process::Command;

use sysemu_symbols::{Binary, FrameRegisters, SymbolKind};
use tempfile::TempDir;

const CPP: &str = "g++ -O2 -g $0/tests/symbols/sample.cpp -o program";

fn shell(folder: &Path, command: &str) -> String {
    let output =
        Command::new("sh").args(["-ec", command, env!("CARGO_MANIFEST_DIR")]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a command that makes a file called `program`.
fn build(command: &str) -> (TempDir, Binary) {
    let folder = tempfile::tempdir().unwrap();
    shell(folder.path(), command);
    let binary = Binary::parse(std::fs::read(folder.path().join("program")).unwrap()).unwrap();
    (folder, binary)
}

fn names_at(binary: &Binary, address: u64) -> Vec<String> {
    binary.frames(address).into_iter().map(|frame| frame.function).collect()
}

#[test]
fn symbols_agree_with_nm() {
    let (folder, binary) = build(CPP);
    let listing = shell(folder.path(), "nm -S --defined-only program");
    let sized: Vec<Vec<_>> =
        listing.lines().map(|line| line.split(' ').collect::<Vec<_>>()).filter(|words| words.len() == 4).collect();
    assert!(sized.len() > 5, "{listing}");
    for words in sized {
        let symbol = binary.symbols().get(words[3]).unwrap();
        assert_eq!([format!("{:016x}", symbol.address), format!("{:016x}", symbol.size)], words[..2]);
        assert_eq!(symbol.kind == SymbolKind::Function, "tTW".contains(words[2]), "{words:?}");
        assert_eq!(binary.symbols().containing(symbol.range().end - 1).unwrap().address, symbol.address);
    }
}

#[test]
fn lines_and_inlined_frames_agree_with_addr2line() {
    for options in ["", "-gdwarf-4 -no-pie", "-gz"] {
        let (folder, binary) = build(&format!("{CPP} {options}"));
        let addresses =
            binary.symbols().matching("encrypt").find(|symbol| symbol.kind == SymbolKind::Function).unwrap().range();
        let list: String = addresses.clone().map(|address| format!(" {address:x}")).collect();
        let expected = shell(folder.path(), &format!("addr2line -i -e program {list} | cut -d ' ' -f 1"));
        let frames = addresses.flat_map(|address| binary.frames(address));
        let found: String = frames.map(|frame| format!("{}:{}\n", frame.file.unwrap(), frame.line.unwrap())).collect();
        assert_eq!(found, expected, "{options}");
    }
}

#[test]
fn cpp_functions_are_found_called_or_inlined() {
    let (_folder, binary) = build(CPP);
    for (wanted, name) in [("Cipher::encrypt", "vault::Cipher::encrypt(int)"), ("twice", "int vault::twice<int>(int)")]
    {
        assert_eq!(names_at(&binary, binary.function(wanted).unwrap().entries[0]).last().unwrap(), name);
    }
    let mix = binary.function("mix").unwrap();
    assert_eq!((mix.entries.len(), mix.inlined.len()), (0, 2));
    assert!(mix.inlined.iter().all(|call| names_at(&binary, call.entry)[0] == "mix"));
    assert_eq!(binary.function("decrypt"), None);
}

#[test]
fn rust_names_are_demangled_in_both_schemes() {
    let source = "struct Key; impl Key { #[inline(never)] fn expand(&self) { println!() } } fn main() { Key.expand() }";
    for options in ["", "-C symbol-mangling-version=v0"] {
        let (_folder, binary) =
            build(&format!("echo '{source}' | rustc -g -C prefer-dynamic {options} --crate-name program -"));
        let name = names_at(&binary, binary.function("Key::expand").unwrap().entries[0]).pop().unwrap();
        assert_eq!(name.replace(['<', '>'], ""), "program::Key::expand");
    }
}

#[test]
fn a_short_name_means_the_programs_real_function() {
    let source = "use std::sync::atomic::*; static KEY: AtomicU8 = AtomicU8::new(0);
        mod cache { #[inline(always)] pub fn load() { println!() } }
        #[inline(never)] fn load() -> u8 { KEY.load(Ordering::SeqCst) }
        #[inline(always)] fn store(key: u8) { println!(); KEY.store(key, Ordering::SeqCst) }
        fn main() { store(1); cache::load(); std::process::exit(load().into()) }";
    for options in ["-O", "", "-O -C symbol-mangling-version=v0"] {
        let (_folder, binary) =
            build(&format!("echo '{source}' | rustc -g -C prefer-dynamic {options} --crate-name program -"));
        let (load, store) = (binary.function("load").unwrap(), binary.function("store").unwrap());
        assert_eq!((load.entries.len(), load.inlined.len()), (1, 0), "{options}");
        assert_eq!(names_at(&binary, load.entries[0]).pop().unwrap(), "program::load");
        assert_eq!((store.entries.len(), store.inlined.len()), (0, 1), "{options}");
        assert_eq!(binary.function("cache::load").unwrap().inlined.len(), 1, "{options}");
    }
}

#[test]
fn a_stripped_program_has_no_names_but_still_unwinds() {
    let (folder, full) = build(CPP);
    shell(folder.path(), "strip program");
    let stripped = Binary::parse(std::fs::read(folder.path().join("program")).unwrap()).unwrap();
    let entry = full.function("encrypt").unwrap().entries[0];
    assert_eq!(stripped.frames(entry), []);
    let unwound =
        stripped.unwind(entry, &FrameRegisters::from_frame_pointer(entry, 0x1000, 0), &|address| Some(!address));
    assert_eq!(unwound.unwrap().caller, FrameRegisters::from_frame_pointer(!0x1000, 0x1008, 0));
}

#[test]
fn a_damaged_program_gives_fewer_answers_but_no_wrong_kind_of_one() {
    let (_folder, original) = build(CPP);
    let code = original.symbols().get("main").unwrap().range();
    let used: Vec<usize> = (0..original.bytes().len()).filter(|&at| original.bytes()[at] != 0).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let mut bytes = original.bytes().to_vec();
        for _ in 0..8 {
            bytes[used[random.usize(..used.len())]] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        let Ok(binary) = Binary::parse(bytes) else { continue };
        let address = random.u64(code.clone());
        let registers = FrameRegisters::new(address, [0x1000; 16]);
        binary.frames(address);
        assert!(binary.symbols().containing(address).is_none_or(|symbol| symbol.range().contains(&address)));
        assert!(
            binary.locals(address, &registers, &Some).iter().all(|local| local.addresses.start <= local.addresses.end)
        );
        assert!(binary.function("mix").into_iter().flat_map(|code| code.inlined).all(|call| !call.ranges.is_empty()));
    }
}
