//! Drops the secret unwiped. The careful twin has an allocator that wipes whatever it takes back.
use std::alloc::{GlobalAlloc, Layout, System};
use std::{fs::File, hint::black_box, io::Read, os::fd::FromRawFd};

struct Wiping;

// SAFETY: it hands out what `System` does.
unsafe impl GlobalAlloc for Wiping {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        for offset in (0..layout.size()).filter(|_| cfg!(wipe)) {
            unsafe { block.add(offset).write_volatile(0) };
        }
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Wiping = Wiping;

fn main() {
    let mut password = vec![0; 24];
    // SAFETY: nothing else in this program uses standard input.
    unsafe { File::from_raw_fd(0) }.read_exact(&mut password).expect("stdin is readable");
    password.reserve(1000);
    drop(black_box(password));
    black_box((vec![1_u8; 24], vec![1_u8; 1024]));
}
