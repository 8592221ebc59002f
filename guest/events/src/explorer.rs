//! Reading one processor's machine at any moment.

use std::ops::Range;

use sysemu_avr::map;
use sysemu_core::{Control, Interest, MemoryAccess, Processor, State, Step, VirtAddr};
use sysemu_guest::search::{Direction, Phase, Query, search};
use sysemu_guest::{Cpu, Frame, Guest, Place, PlaceError, PlaceName};
use sysemu_linux::AddressSpace;
use sysemu_replay::{Moment, Point, Replay, Rules, Timeline};
use sysemu_symbols::{Storage, ValueKind};

use crate::error::EventError;
use crate::registers::{self, Register};
use crate::variables::{self, Located};

/// What an address without a length means.
const WORD_BYTES: u64 = 8;

/// The thread of a Linux guest that has the processor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Running {
    /// Its own ID.
    pub thread: u32,
    /// Its process's ID.
    pub pid: u32,
    /// Its process's name.
    pub process: String,
}

/// A replay that follows one processor. [Go](Self::go) to a moment before each question: some move on from there.
pub struct Explorer {
    pub(crate) timeline: Timeline,
    pub(crate) guest: Guest,
    pub(crate) processor: usize,
}

impl Explorer {
    /// Loads a checkpoint, to recognise the guest. This replays nothing.
    pub fn new(replay: &Replay, processor: usize) -> Result<Self, EventError> {
        // By the last checkpoint, a kernel has set up its page tables. Its tags would take a replay.
        let mut replayer = replay.clone().rules(Rules::default(), None).replayer()?;
        replayer.restore(replay.recording().checkpoints().len() - 1)?;
        let guest = Guest::of_recording(replay.recording(), replayer.machine())?;
        replayer.share_rules(replay);
        Ok(Self { timeline: Timeline::new(replayer, processor), guest, processor })
    }

    /// The processor's instruction count at the end of the recording.
    pub fn end(&self) -> u64 {
        self.timeline.recording().end().instructions(self.processor)
    }

    /// How many instructions have been run again so far.
    pub fn replayed_instructions(&self) -> u64 {
        self.timeline.replayed_instructions()
    }

    /// Moves to `point`.
    pub fn go(&mut self, point: Point) -> Result<&mut Self, EventError> {
        match point {
            Point::Instruction { count, processor } if processor == self.processor => {
                self.timeline.seek_instruction(count)?;
            }
            _ => self.timeline.seek(point)?,
        }
        Ok(self)
    }

    /// Where the processor is.
    pub fn moment(&self) -> Moment {
        self.timeline.moment(self.processor)
    }

    /// The processor's registers.
    pub fn registers(&self) -> Vec<Register> {
        registers::all(self.cpu(), self.is_mote())
    }

    /// The words in which the running code's calling convention passes the first arguments.
    pub fn arguments(&self) -> Vec<u64> {
        let (cpu, count) = (Cpu::of(self.cpu()), self.cpu().architecture().layout().arguments.len());
        (0..count).map(|index| cpu.convention().argument_value(cpu, index)).collect()
    }

    /// The bytes at `place`, and their tags. A name is first looked for as the running code would, and then everywhere.
    /// The bytes end early where the mapping does.
    pub fn read(&mut self, place: &Place, length: Option<u64>) -> Result<(Vec<u8>, Vec<u8>), EventError> {
        let Place { pid: None, name: PlaceName::Symbol(name) } = place else { return self.read_place(place, length) };
        match self.find_variable(name)?.map(|found| found.storage) {
            Some(Storage::Memory(addresses)) => self.read_virtual(addresses, length),
            Some(_) => Err(EventError::NotInMemory(name.clone())),
            None => self.read_place(place, length),
        }
    }

    /// The same for the bytes that a pointer of the running code leads to.
    pub fn read_at(&self, pointer: u64, length: Option<u64>) -> Result<(Vec<u8>, Vec<u8>), EventError> {
        let start = if self.is_mote() { pointer | map::ELF_DATA } else { pointer };
        self.read_virtual(start..start, length).map_err(|_| PlaceError::Unmapped(pointer).into())
    }

    /// The addresses of an access as a user knows them: the pointer, and the place in RAM. A mote has one for both.
    pub fn addresses_of(&self, access: &MemoryAccess) -> (u64, u64) {
        let data = map::data_address(access.address);
        if self.is_mote() && map::data(data) == access.address {
            (data.into(), data.into())
        } else {
            (access.address.0, access.physical.0)
        }
    }

    /// The value of a variable, wherever it is kept, and its kind if the program's file tells it.
    pub fn variable(&mut self, name: &str) -> Result<(Vec<u8>, Option<ValueKind>), EventError> {
        let Some(Located { storage, kind, .. }) = self.find_variable(name)? else {
            return Ok((self.read_place(&name.parse()?, None)?.0, None));
        };
        match storage {
            Storage::Memory(addresses) => Ok((self.read_virtual(addresses, None)?.0, kind)),
            Storage::Value(bytes) => Ok((bytes, kind)),
            Storage::Lost => Err(EventError::OptimisedOut(name.to_owned())),
        }
    }

    /// The virtual address of a variable or a function: the running code's, or else the kernel's.
    pub fn address_of(&mut self, name: &str) -> Result<u64, EventError> {
        match self.find_variable(name)?.map(|found| found.storage) {
            Some(Storage::Memory(addresses)) if self.is_mote() && addresses.start >= map::ELF_DATA => {
                Ok(addresses.start & 0xffff)
            }
            Some(Storage::Memory(addresses)) => Ok(addresses.start),
            Some(_) => Err(EventError::NotInMemory(name.to_owned())),
            None => {
                let address =
                    if let Guest::Linux(kernel) = &self.guest { kernel.symbols().address(name) } else { None };
                Ok(address.ok_or_else(|| PlaceError::NoSymbol(name.to_owned()))?)
            }
        }
    }

    /// For a parameter that its function has yet to store, this first runs on to the end of the prologue.
    fn find_variable(&mut self, name: &str) -> Result<Option<Located>, EventError> {
        let found = variables::find(&self.guest, self.processor, self.cpu(), name);
        let Some(body) = found.as_ref().and_then(|found| found.stored_at) else { return Ok(found) };
        let (guest, thread) = (self.guest.clone(), self.running().map(|it| it.thread));
        let is_same_thread = |state: &State| match &guest {
            Guest::Linux(kernel) => kernel.guest(state).current().map(|it| it.id) == thread,
            Guest::Bare(_) => true,
        };
        let rest = (self.timeline.now()..self.end(), Direction::Forwards);
        search(&mut self.timeline, self.processor, rest, 1, &mut AddressHit { address: body, is_same_thread })?;
        Ok(variables::find(&self.guest, self.processor, self.cpu(), name))
    }

    fn read_place(&self, place: &Place, length: Option<u64>) -> Result<(Vec<u8>, Vec<u8>), EventError> {
        Ok(self.guest.read(self.timeline.machine(), self.processor, place, length, WORD_BYTES)?)
    }

    /// Reads what the running code has at `addresses`, or `length` bytes from their start.
    fn read_virtual(&self, addresses: Range<u64>, length: Option<u64>) -> Result<(Vec<u8>, Vec<u8>), EventError> {
        let size = if addresses.is_empty() { WORD_BYTES } else { addresses.end - addresses.start };
        let (state, linux) = (self.state(), self.linux().and_then(|guest| Some((guest, guest.current()?.process))));
        let own = linux.as_ref().and_then(|(guest, process)| guest.address_space(process));
        let byte = |address: u64| {
            let physical = match &self.guest {
                Guest::Linux(kernel) => {
                    let translate = |space: AddressSpace| space.translate(VirtAddr(address));
                    own.and_then(translate).or_else(|| translate(kernel.guest(state).kernel_memory()))
                }
                Guest::Bare(programs) => programs[self.processor].physical(state, address),
            };
            let resident = physical.and_then(|physical| Some(state.memory.range(physical, 1)?.start));
            // A page that the program has not touched yet holds its first contents, which are clean.
            let untouched = || {
                let (guest, process) = linux.as_ref()?;
                Some((guest.user_page(process, VirtAddr(address))?[VirtAddr(address).page_offset()], 0))
            };
            let swapped = || {
                let ((guest, process), address) = (linux.as_ref()?, VirtAddr(address));
                let (bytes, tags) = sysemu_guest::swapped_page(self.timeline.machine(), *guest, process, address)?;
                Some((bytes[address.page_offset()], tags[address.page_offset()]))
            };
            resident
                .map(|index| (state.memory.bytes()[index], state.memory.tags()[index]))
                .or_else(untouched)
                .or_else(swapped)
        };
        let wanted = length.unwrap_or(size).min(state.memory.bytes().len() as u64);
        let (bytes, tags): (Vec<_>, _) =
            (0..wanted).map_while(|offset| byte(addresses.start.wrapping_add(offset))).unzip();
        if bytes.is_empty() && wanted > 0 {
            Err(PlaceError::Unmapped(addresses.start).into())
        } else {
            Ok((bytes, tags))
        }
    }

    /// The names of the labels in `tag`.
    pub fn labels(&self, tag: u8) -> Vec<String> {
        self.timeline.tagger().labels().names(tag)
    }

    /// Who runs, if the guest is a Linux that has started.
    pub fn running(&self) -> Option<Running> {
        let thread = self.linux()?.current()?;
        Some(Running { thread: thread.id, pid: thread.process.pid, process: thread.process.name })
    }

    /// The call stack with names, innermost first.
    pub fn call_stack(&self) -> Vec<Frame> {
        self.guest.call_stack(self.processor, self.state())
    }

    /// Where each call that is under way will return to, innermost first.
    pub fn return_addresses(&self) -> Vec<u64> {
        self.guest.return_addresses(self.processor, self.state())
    }

    fn is_mote(&self) -> bool {
        self.guest.mote(self.processor).is_some()
    }

    fn linux(&self) -> Option<sysemu_linux::Vmi<'_>> {
        if let Guest::Linux(kernel) = &self.guest { Some(kernel.guest(self.state())) } else { None }
    }

    fn cpu(&self) -> &Processor {
        self.timeline.machine().processors()[self.processor]
    }

    fn state(&self) -> &State {
        &self.cpu().state
    }
}

/// The instruction at `address`, about to run.
struct AddressHit<F> {
    address: u64,
    is_same_thread: F,
}

impl<F: Fn(&State) -> bool> Query for AddressHit<F> {
    type Hit = ();

    fn interest(&self) -> Interest {
        Interest { addresses: [self.address].into(), ..Interest::default() }
    }

    fn test(&mut self, phase: Phase, _: &Step<'_>, state: &State) -> (Option<()>, Control) {
        ((phase == Phase::Before && (self.is_same_thread)(state)).then_some(()), Control::Continue)
    }
}
