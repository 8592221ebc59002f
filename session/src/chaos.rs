//! A hostile schedule, which a seed names.
//!
//! Turns are short, and a CPU is stalled at random, most often just after it has used a page that another thread uses.
//! With one CPU, the timer then interrupts it, and its kernel gives another thread the time.

use std::collections::{HashMap, HashSet};
use std::ops::{Range, RangeInclusive};

use fastrand::Rng;
use sysemu_core::{Control, Event, Interest, MemoryAccess, Privilege, Probe, Schedule, State, Step, VirtAddr};
use sysemu_guest::Cpu;
use sysemu_ir::Kind;
use sysemu_x86::registers::{CR3, FS, GS, RAX};

/// All in nanoseconds. One CPU changes threads only at its timer's tick, so a shorter stall would do nothing.
const TURNS: RangeInclusive<u32> = 4_000..=256_000;
const STALLS: RangeInclusive<u32> = 100_000..=20_000_000;
const STALLS_OF_ONE_CPU: RangeInclusive<u32> = 3_000_000..=30_000_000;
/// Stalls take no longer than this and the guest's own work together, so that its timeouts still mean something.
const FREE_STALLING: u64 = 2_000_000_000;
/// A seed stalls after one in so many of the events in its focus. Some bugs need one stall alone, and others many.
const RARITIES: [u32; 6] = [2, 2, 4, 4, 8, 32];
/// What is not its focus is stalled after this many times less often.
const OTHER_RARITY: u32 = 16;
/// After each system call or interrupt, the first accesses to each page are looked at. That slows the guest, so it is done only so
/// many times, and then once for so many instructions.
const ACCESSES_FOR_EACH_PAGE: u8 = 4;
const FREE_ROUNDS: u64 = 2_000;
const INSTRUCTIONS_FOR_EACH_ROUND: u64 = 500_000;

/// Where Linux maps the libraries of 32-bit programs, and of 64-bit ones.
const LIBRARIES: [Range<u64>; 2] = [0xe000_0000..1 << 32, 0x7000_0000_0000..1 << 47];
/// The numbers of `clone` for programs of each width, and of `clone3`.
const CLONES: [u64; 3] = [120, 56, 435];
/// What is nearer than this to the stack pointer is taken for a local variable.
const LOCALS_BYTES: u64 = 64 << 10;

/// Tells threads apart in any guest: by their page tables and their thread pointers.
type ThreadKey = [u64; 3];

/// Where a seed puts its stalls. Starting a thread alone makes far more shared accesses than a small bug has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Focus {
    /// The shared accesses of the program's own code, and nothing else.
    OwnCode,
    AnyCode,
    SystemCalls,
}

pub(crate) struct Chaos {
    random: Rng,
    rarity: u32,
    focus: Focus,
    /// The instruction count at the start.
    start: u64,
    rounds: u64,
    stalled: u64,
    /// By physical page, how many accesses have been looked at in this round.
    seen: HashMap<usize, u8>,
    /// By physical and virtual page, the only thread that has used it, or `None` once two have.
    users: HashMap<(usize, VirtAddr), Option<ThreadKey>>,
    /// The page tables of the processes that may have started a thread.
    threaded: HashSet<u64>,
    /// What it has stopped the run for.
    pub stall: Option<Schedule>,
}

impl Chaos {
    /// Also gives the input with which it begins.
    pub fn new(seed: u64, start: u64) -> (Self, Schedule) {
        let mut random = Rng::with_seed(seed);
        let turns = Schedule::Turns { nanoseconds: on_log_scale(&mut random, TURNS), seed };
        let rarity = RARITIES[random.u8(..RARITIES.len() as u8) as usize];
        let focus = [Focus::OwnCode, Focus::AnyCode, Focus::SystemCalls][random.u8(..3) as usize];
        let (rounds, stalled, seen, users, threaded, stall) = Default::default();
        (Self { random, rarity, focus, start, rounds, stalled, seen, users, threaded, stall }, turns)
    }

    fn begin_round(&mut self, state: &mut State) {
        if self.rounds < FREE_ROUNDS + (state.counts.instructions - self.start) / INSTRUCTIONS_FOR_EACH_ROUND {
            self.rounds += 1;
            self.seen.clear();
            state.trap_user_pages();
        }
    }

    /// Whether `access` is one of those that are looked at, and is to a page that two threads can write.
    fn is_shared(&mut self, access: &MemoryAccess, step: &Step<'_>, state: &mut State) -> bool {
        let allows = |write| Cpu::at(step, state).user_physical(access.address.0, write).is_some();
        if access.port || !state.is_trapped(access.physical) || !allows(false) {
            return false;
        }
        let (page, is_writable) = (access.physical.page_number(), allows(true));
        let seen = self.seen.entry(page).or_default();
        *seen += 1;
        if *seen == ACCESSES_FOR_EACH_PAGE || !is_writable {
            state.release_page(access.physical);
        }
        let thread = [CR3, FS.base, GS.base].map(|register| state.registers().get(register));
        // A thread that has yet to get its pointer would later pass for another.
        if thread[1..] == [0, 0] {
            return false;
        }
        let user = self.users.entry((page, access.address.page_start())).or_insert(Some(thread));
        user.take_if(|user| *user != thread);
        // The thread that comes first to a page is often the one to stall, before another has been seen there.
        let may_be_shared = self.focus == Focus::OwnCode
            && self.threaded.contains(&thread[0])
            && access.address.0.abs_diff(Cpu::at(step, state).stack_top()) > LOCALS_BYTES;
        is_writable && (user.is_none() || may_be_shared)
    }

    fn maybe_stall(&mut self, rarity: u32, state: &State) -> Control {
        if self.random.u32(..rarity) > 0 || self.stalled > FREE_STALLING + (state.counts.instructions - self.start) {
            return Control::Continue;
        }
        let nanoseconds =
            on_log_scale(&mut self.random, if state.cpu_count() > 1 { STALLS } else { STALLS_OF_ONE_CPU });
        self.stalled += u64::from(nanoseconds);
        self.stall = Some(Schedule::Stall(nanoseconds));
        Control::Stop
    }
}

/// Each doubling within `range` is about as likely as another. It uses no floating point, so all hosts agree.
fn on_log_scale(random: &mut Rng, range: RangeInclusive<u32>) -> u32 {
    let low = range.start() << random.u32(..(range.end() / range.start()).ilog2());
    random.u32(low..2 * low)
}

impl Probe for Chaos {
    fn interest(&self, _: usize) -> Interest {
        Interest { kinds: vec![Kind::SystemCall], interrupts: true, lone_instructions: true, ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let focus = match step.event {
            Event::Interrupt(_) | Event::Instruction { kind: Kind::SystemCall, .. } => {
                self.begin_round(state);
                let is_call = matches!(step.event, Event::Instruction { .. });
                if is_call && CLONES.contains(&state.registers().get(RAX)) {
                    self.threaded.insert(state.registers().get(CR3));
                }
                is_call.then_some(Focus::SystemCalls)
            }
            Event::Instruction { .. } if step.privilege == Privilege::User => {
                if step.accesses.iter().filter(|access| self.is_shared(access, step, state)).count() == 0 {
                    return Control::Continue;
                }
                let is_own = self.focus == Focus::OwnCode && !LIBRARIES.iter().any(|it| it.contains(&step.pc));
                Some(if is_own { Focus::OwnCode } else { Focus::AnyCode })
            }
            _ => return Control::Continue,
        };
        match self.focus {
            own if focus == Some(own) => self.maybe_stall(self.rarity, state),
            Focus::OwnCode => Control::Continue,
            _ => self.maybe_stall(self.rarity * OTHER_RARITY, state),
        }
    }
}
