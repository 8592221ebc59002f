//! The Rust functions that generated code calls.
#![allow(unsafe_code)]

use sysemu_core::{Access, Early, Helper, VirtAddr};
use sysemu_ir::Function;

use super::abi::{MISS_LATER_WRITE, MISS_SHARED, MISS_WRITE, Scratch};
use super::float_flags::FloatFlags;
use super::session::Session;

/// Returned in `rax` and `rdx`.
#[repr(C)]
pub struct Pair(pub u64, pub u64);

type Arguments = [u128; 4];

pub extern "sysv64" fn resolve_miss(session: &mut Session<'_, '_>, address: u64, request: u64) -> Pair {
    let (context, address, len) = (&mut *session.context, VirtAddr(address), request as usize & 0xffff);
    let access = if request & MISS_WRITE == 0 { Access::Read } else { Access::Write };
    let is_refused = request & MISS_LATER_WRITE != 0 && !context.may_guess_write(address);
    match if is_refused { None } else { context.ordinary_access(address, len, access) } {
        // A page that is kept out of the TLB has to be checked at each access.
        Some(physical) if request & MISS_SHARED == 0 || context.is_cached(address, len, access) => {
            Pair(1, (context.state.memory.host_address() + physical.0).wrapping_sub(address.0))
        }
        _ => Pair(0, 0),
    }
}

/// The tag is the first of [`Scratch::Arguments`].
pub extern "sysv64" fn fill_tags(session: &mut Session<'_, '_>, address: u64, len: usize) {
    // SAFETY: the pointer is to the frame, and nothing else uses that meanwhile.
    let tag = unsafe { (*session.context.state.frame_pointer()).scratch[Scratch::Arguments as usize] as u8 };
    session.context.fill_tags(VirtAddr(address), len, tag);
}

pub extern "sysv64" fn read_port(session: &mut Session<'_, '_>, port: u64, now: u64) -> Pair {
    let Session { context, uses_ports: true, last_tick, .. } = session else { return Pair(Early::Refused as u64, 0) };
    let read = context.read_port_early(port as u32, now, *last_tick);
    Pair(read.outcome as u64, read.value.into())
}

pub extern "sysv64" fn write_port(session: &mut Session<'_, '_>, request: u64, now: u64) -> Early {
    let Session { context, uses_ports: true, last_tick, .. } = session else { return Early::Refused };
    context.write_port_early((request >> 8) as u32, request as u8, now, *last_tick)
}

fn scalars(arguments: *const Arguments) -> [u64; 4] {
    // Only the low halves were written, and the host would stall on reading more than that.
    // SAFETY: generated code passes a pointer to the frame's scratch area, which is read before the context is used.
    std::array::from_fn(|index| unsafe { arguments.cast::<u64>().add(2 * index).read() })
}

pub extern "sysv64" fn run_helper(session: &mut Session<'_, '_>, helper: &Helper, arguments: *const Arguments) -> Pair {
    let arguments = scalars(arguments);
    let float_flags = if helper.uses_floats { session.float_flags } else { FloatFlags::default() };
    float_flags.harvest(session.context.registers_mut());
    let result = session.context.call(helper, arguments);
    float_flags.arm(session.context.registers());
    result.map_or(Pair(0, 0), |result| Pair(1, result))
}

/// Returns the code that goes on, and its counter.
pub extern "sysv64" fn intercept(session: &mut Session<'_, '_>, counter: u64) -> Pair {
    session.stop(counter);
    let entry = session.intercept();
    session.float_flags.arm(session.context.registers());
    Pair(session.space.pointer(entry).addr() as u64, session.start())
}

pub extern "sysv64" fn apply_function(_: *const (), function: &Function, arguments: &mut Arguments) -> Pair {
    let (result, status) = (function.eval)(arguments);
    arguments[0] = status.into();
    Pair(result as u64, (result >> 64) as u64)
}
