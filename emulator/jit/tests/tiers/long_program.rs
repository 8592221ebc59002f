//! A program with many blocks, which never changes itself: when those are lifted, and when code that was saved is used.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sysemu_core::*;
use sysemu_ir::Width::W64;
use sysemu_ir::{Builder, Kind, Lifted, Next, Reg};
use sysemu_jit::Settings;

const PC: Reg = Reg::new(0, W64);
const SUM: Reg = Reg::new(8, W64);

static MIX: Helper =
    Helper { name: "mix", run: |_, [sum, byte, ..]| Ok(mix(sum, byte)), tags: HelperTags::Moves, uses_floats: false };

fn mix(sum: u64, byte: u64) -> u64 {
    sum.wrapping_mul(31).wrapping_add(byte)
}

/// Each byte is mixed into the sum, and then branches to the next.
struct Ring {
    layout: Layout,
    length: u64,
    privilege: Privilege,
    lifts: AtomicU64,
}

impl Addressing for Ring {
    fn walk(&self, _: &Registers, _: &Memory, address: VirtAddr, _: Access, _: Privilege) -> Result<Walk, Fault> {
        Ok(Walk::fixed(PhysAddr(address.0)))
    }
}

impl Architecture for Ring {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn mode(&self, _: &Registers) -> Mode {
        Mode { privilege: self.privilege, bits: 5 }
    }

    fn lift(&self, b: &mut Builder, _: Mode, pc: u64, code: &[u8]) -> Result<Lifted, LiftError> {
        self.lifts.fetch_add(1, Ordering::Relaxed);
        let (sum, byte) = (b.get(SUM), b.constant(code[0].into()));
        let sum = b.call(&MIX, &[sum, byte]);
        b.put(SUM, sum);
        Ok(Lifted { length: 1, ticks: 1, kind: Kind::Plain, next: Next::Jump(b.constant((pc + 1) % self.length)) })
    }

    fn poll(&self, _: &mut Context<'_>) -> Result<Poll, Halt> {
        Ok(Poll::Run)
    }

    fn enter_exception(&self, _: &mut Context<'_>, _: Fault) -> Result<u16, Halt> {
        unreachable!()
    }
}

struct Machine(Processor, Arc<Ring>);

impl Machine {
    fn new(length: u64, privilege: Privilege, settings: Settings) -> Self {
        let layout = Layout {
            pc: PC,
            stack_pointer: Reg::new(16, W64),
            flags: None,
            general_bytes: 24,
            arguments: vec![],
            results: vec![],
            hot: vec![SUM],
            registers: vec![NamedRegister::new("pc", PC), NamedRegister::new("sum", SUM)],
            lookahead: 0,
            one_tick_each: true,
            runs_long: true,
            data_page: None,
        };
        let ring = Arc::new(Ring { layout, length, privilege, lifts: 0.into() });
        let mut processor = Processor::new(0, ring.clone(), length as usize).unwrap();
        processor.state.memory.write(PhysAddr(0), &Vec::from_iter((0..length).map(|at| (at % 251) as u8))).unwrap();
        assert_eq!(sysemu_jit::install(&mut processor, settings), sysemu_jit::is_supported());
        Self(processor, ring)
    }

    /// Runs once round, checks the sum, and returns how many instructions were lifted.
    fn round(&mut self, probe: Option<&mut dyn Probe>) -> u64 {
        let Self(processor, ring) = self;
        let code = processor.state.memory.bytes()[..ring.length as usize].iter();
        let expected = code.fold(processor.state.registers().get(SUM), |sum, &byte| mix(sum, byte.into()));
        processor.run(&mut NoDevices, Limit::ticks(processor.state.counts.ticks + ring.length), probe);
        assert_eq!(processor.state.registers().get(SUM), expected);
        ring.lifts.swap(0, Ordering::Relaxed)
    }
}

#[test]
fn blocks_that_have_left_the_pool_are_lifted_again_and_still_get_hot() {
    let mut short = Machine::new(20_000, Privilege::User, Settings::after(3));
    assert_eq!([(); 2].map(|()| short.round(None)), [20_000, 0]);
    // A page's 64 traces are ordered in turn. However late the other thread is, each is awaited after 256 runs.
    for (in_background, rounds) in [(false, 2), (true, 64 * 260)] {
        let mut long = Machine::new(40_000, Privilege::User, Settings { in_background, ..Settings::after(2) });
        assert_eq!([(); 2].map(|()| long.round(None)), [40_000; 2]);
        match sysemu_jit::is_supported() {
            true => assert!((0..rounds).any(|_| long.round(None) == 0)),
            false => assert_eq!(long.round(None), 40_000),
        }
    }
}

#[cfg(all(target_arch = "x86_64", not(feature = "interpreter-only")))]
mod saved {
    use super::*;

    const PAGE: u64 = PAGE_BYTES as u64;

    fn machine(privilege: Privilege) -> Machine {
        Machine::new(3 * PAGE, privilege, Settings::after(3))
    }

    fn code_after(rounds: usize, privilege: Privilege) -> Vec<u8> {
        let (mut machine, mut code) = (machine(privilege), Vec::new());
        (0..rounds).for_each(|_| _ = machine.round(None));
        machine.0.save_code(&mut code).map(|()| code).unwrap()
    }

    fn loaded(code: &[u8], privilege: Privilege) -> Machine {
        let mut machine = machine(privilege);
        machine.0.load_code(&mut &code[..]).map(|()| machine).unwrap()
    }

    #[test]
    fn code_is_used_for_each_page_until_that_changes() {
        for rounds in [1, 8] {
            let mut machine = loaded(&code_after(rounds, Privilege::Supervisor), Privilege::Supervisor);
            machine.0.state.memory.write(PhysAddr(PAGE + 9), &[77]).unwrap();
            assert_eq!(machine.round(None), PAGE);
            machine.0.state.memory.write(PhysAddr(9), &[77]).unwrap();
            assert_eq!(machine.round(None), PAGE);
            (0..8).for_each(|_| _ = machine.round(None));
            machine.0.discard_code();
            assert_eq!(machine.round(None), 3 * PAGE);
        }
    }

    #[test]
    fn user_code_is_not_saved() {
        assert_eq!(loaded(&code_after(8, Privilege::User), Privilege::User).round(None), 3 * PAGE);
    }

    #[test]
    fn a_probe_is_shown_what_it_wants() {
        struct Counter(Interest, u64);
        impl Probe for Counter {
            fn interest(&self, _: usize) -> Interest {
                self.0.clone()
            }

            fn before(&mut self, _: &Step<'_>, _: &mut State) -> Control {
                self.1 += 1;
                Control::Continue
            }
        }
        let code = code_after(8, Privilege::Supervisor);
        let at_places = Interest { addresses: [3, 2 * PAGE + 5].into(), ..Interest::default() };
        let of_a_kind = Interest { kinds: vec![Kind::Plain], ..Interest::default() };
        for (interest, shown) in [(at_places, 2), (of_a_kind, 3 * PAGE)] {
            for rounds_before in 0..2 {
                let (mut machine, mut counter) = (loaded(&code, Privilege::Supervisor), Counter(interest.clone(), 0));
                (0..rounds_before).for_each(|_| assert_eq!(machine.round(None), 0));
                machine.round(Some(&mut counter));
                assert_eq!(counter.1, shown);
            }
        }
    }

    #[test]
    fn code_that_is_cut_short_or_for_another_space_is_refused_whole() {
        let code = code_after(8, Privilege::Supervisor);
        let smaller = Machine::new(3 * PAGE, Privilege::Supervisor, Settings { capacity: 0, ..Settings::after(3) });
        for (mut machine, code) in [(machine(Privilege::Supervisor), &code[..code.len() - 1]), (smaller, &code)] {
            assert!(machine.0.load_code(&mut &code[..]).is_err());
            assert_eq!(machine.round(None), 3 * PAGE);
            (0..8).for_each(|_| _ = machine.round(None));
        }
    }
}
