//! What gdb looks at: a whole PC, one Linux process, or a mote.

mod history;
mod machine;
mod mote;
mod process;
mod x86_registers;

use std::sync::Arc;

use sysemu_core::{PhysAddr, Processor, Step, VirtAddr};
use sysemu_replay::ReplayError;

pub(crate) use self::history::{History, is_user};
pub(crate) use self::machine::Pc;
pub(crate) use self::mote::Mote;
pub(crate) use self::process::LinuxProcess;
use crate::cursor::{Cursor, Outcome};
use crate::traps::{Motion, Reason, Traps};
use sysemu_guest::search::Direction;

/// The thread that a bare processor is to gdb.
const ONLY_THREAD: u32 = 1;

/// A byte of a register, or `None` if it is not known.
pub(crate) type RegisterByte = Option<u8>;

/// A file that gdb may fetch.
pub(crate) type File = Arc<dyn AsRef<[u8]>>;

/// Addresses here are gdb's.
pub(crate) trait Subject {
    /// The XML that describes the registers, unless gdb knows them by itself.
    fn description(&self) -> Option<String>;

    /// Every thread, with the one that ran last first.
    fn threads(&self, _: &Processor) -> Vec<u32> {
        vec![ONLY_THREAD]
    }

    /// A thread's registers, in the order of the description.
    fn registers(&self, processor: &Processor, thread: u32) -> Option<Vec<RegisterByte>>;

    /// Where `address` is in the processor's memory, if it is there.
    fn physical(&self, processor: &Processor, address: u64) -> Option<PhysAddr>;

    /// The bytes from `address` on, as far as they are at hand together.
    fn read(&self, cursor: &Cursor, address: u64) -> Option<Vec<u8>> {
        read_to_page_end(cursor.cpu(), self.physical(cursor.cpu(), address)?)
    }

    /// The address by which the processor's instructions reach data.
    fn data_address(&self, address: u64) -> Option<VirtAddr> {
        Some(VirtAddr(address))
    }

    /// The name under which gdb can fetch the main symbol file.
    fn executable(&self, processor: &Processor) -> Option<String>;

    /// A file by the name that gdb asks for. This never opens a path on the host for gdb.
    fn file(&self, processor: &Processor, name: &str) -> Option<File>;

    fn as_process(&self) -> Option<&LinuxProcess> {
        None
    }

    /// Moves through the recording. For a bare processor, entering a handler is a step.
    fn travel(&self, cursor: &mut Cursor, traps: &Traps, motion: Motion) -> Result<Reason, ReplayError> {
        let (start, interest) = (cursor.now(), traps.interest(motion));
        let distance = if motion.step.is_some() { 1 } else { u64::MAX };
        let predicate = |phase, step: &Step<'_>, _: &_| traps.hit(motion, start, phase, step);
        let outcome = match motion.direction {
            Direction::Forwards => cursor.forward(start.saturating_add(distance), &interest, &predicate)?,
            Direction::Backwards => cursor.backward(start.saturating_sub(distance), &interest, &predicate)?,
        };
        Ok(match outcome {
            Outcome::Found(reason) => reason,
            Outcome::Exhausted if motion.step.is_some() && cursor.now() != start => Reason::Stepped,
            Outcome::Exhausted => Reason::Edge(motion.direction),
            Outcome::Interrupted => Reason::Interrupted,
        })
    }
}

fn read_to_page_end(processor: &Processor, address: PhysAddr) -> Option<Vec<u8>> {
    processor.state.memory.read(address, address.left_in_page()).map(<[u8]>::to_vec)
}

/// The low `bytes` bytes of a register's value.
fn known(value: u128, bytes: usize) -> impl Iterator<Item = RegisterByte> {
    value.to_le_bytes().into_iter().take(bytes).map(Some)
}
