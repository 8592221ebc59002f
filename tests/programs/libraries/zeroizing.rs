//! Holds the secret in `Zeroizing`. The careless twin lets the vector grow, which leaves its old block behind.
use std::{fs::File, hint::black_box, io::Read, os::fd::FromRawFd};

use zeroize::Zeroizing;

fn main() {
    let mut password = Zeroizing::new(Vec::with_capacity(if cfg!(wipe) { 4096 } else { 64 }));
    let neighbour = black_box(vec![1_u8; 64]);
    password.resize(64, 0);
    // SAFETY: nothing else in this program uses standard input.
    let length = unsafe { File::from_raw_fd(0) }.read(&mut password).expect("stdin is readable");
    password.truncate(length);
    password.extend_from_slice(&[b'-'; 1000]);
    println!("{} bytes", black_box(&password).len() + neighbour.len());
}
