//! Makes a key in a function whose name the standard library uses too, and keeps it.

use std::io::Read;

#[inline(never)]
fn load() -> Vec<u8> {
    let mut key = vec![0; 32];
    std::fs::File::open("/dev/urandom").and_then(|mut file| file.read_exact(&mut key)).expect("Linux has it");
    key
}

fn main() {
    println!("{}", std::hint::black_box(load()).len());
}
