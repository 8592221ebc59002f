//! Compiles IR blocks to host code. There is one emitter, for x86-64 with AVX2 and BMI2.

#[cfg(all(target_arch = "x86_64", unix, not(feature = "interpreter-only")))]
mod x64;

use std::thread;

use sysemu_core::{Compiler, Layout, Processor};

/// When and where blocks are compiled. No guest can tell.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How often a block is interpreted before it is compiled.
    pub threshold: u32,
    /// Whether another thread compiles it, while it goes on being interpreted.
    pub in_background: bool,
    /// Bytes of address space that code may fill before it is all discarded. There is always room for one block.
    pub capacity: usize,
}

impl Settings {
    /// Compiles each block at once, after `threshold` runs.
    pub const fn after(threshold: u32) -> Self {
        Self { threshold, in_background: false, capacity: 96 << 20 }
    }

    /// What is fastest on this host, for each processor of a machine that has so many.
    pub fn for_machine(processors: usize) -> Self {
        Self::for_machines(1, processors)
    }

    /// The same, while `count` such machines run at once.
    pub fn for_machines(count: usize, processors: usize) -> Self {
        let has_spare_core = processors == 1 && thread::available_parallelism().is_ok_and(|cores| cores.get() > count);
        // Compiling a block takes as long as interpreting it a dozen times, and ordering that about a quarter as long.
        match has_spare_core {
            true => Self { in_background: true, ..Self::after(3) },
            false => Self::after(Processor::COMPILE_IN_PLACE_AFTER),
        }
    }
}

/// Gives `processor` a JIT. Returns false on a host that has none.
pub fn install(processor: &mut Processor, settings: Settings) -> bool {
    let compiler = host_compiler(processor.architecture().layout(), settings);
    compiler.map(|compiler| processor.set_compiler(compiler, settings.threshold)).is_some()
}

/// Whether this host has the instructions that compiled code needs.
#[cfg(all(target_arch = "x86_64", unix, not(feature = "interpreter-only")))]
pub use x64::is_supported;

/// This host has no emitter.
#[cfg(not(all(target_arch = "x86_64", unix, not(feature = "interpreter-only"))))]
pub fn is_supported() -> bool {
    false
}

#[cfg(all(target_arch = "x86_64", unix, not(feature = "interpreter-only")))]
fn host_compiler(layout: &Layout, settings: Settings) -> Option<Box<dyn Compiler>> {
    Some(Box::new(x64::Jit::new(layout, settings.capacity, settings.in_background)?))
}

#[cfg(not(all(target_arch = "x86_64", unix, not(feature = "interpreter-only"))))]
fn host_compiler(_: &Layout, _: Settings) -> Option<Box<dyn Compiler>> {
    None
}
