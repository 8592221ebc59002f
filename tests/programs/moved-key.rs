//! Moves a new key into a box, which wipes it. The move leaves it on the stack, where printing then overwrites it.
use std::{fs::File, hint::black_box, io::Read};

struct Key([u8; 32]);

impl Drop for Key {
    fn drop(&mut self) {
        *black_box(&mut self.0) = [0; 32];
        black_box(&self.0);
    }
}

#[inline(never)]
fn load() -> Key {
    let mut key = Key([0; 32]);
    File::open("/dev/urandom").and_then(|mut file| file.read_exact(&mut key.0)).expect("there is randomness");
    key
}

#[inline(never)]
fn sign() {
    drop(black_box(Box::new(load())));
}

fn main() {
    sign();
    println!("{:?}", black_box([1_u8; 500]).len());
}
