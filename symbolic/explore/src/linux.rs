//! A Linux program on any input, through its real libraries and kernel.
//!
//! All runs start just before the first instruction that reads the input, which is one of the kernel's.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSegment};
use sysemu_core::{
    Channel, Control, Event, Input, Interest, Machine, Nanos, PAGE_BYTES, PhysAddr, Privilege, Probe, State, Step,
    Stop, Until, VirtAddr, Watch,
};
use sysemu_guest::Cpu;
use sysemu_host::FolderServer;
use sysemu_ir::Kind;
use sysemu_linux::{Hook, Kernel, signal_name};
use sysemu_replay::{Description, Engine};
use sysemu_session::Frontend;
use sysemu_symbolic::{Gap, Model, Path, Scratch, Shadow, Snapshot};
use sysemu_symbols::{Binary, SymbolKind};

use crate::image::Image;
use crate::input::InputSpec;
use crate::start::{ProgramSetup, Started};
use crate::subject::{MachineSlot, Outcome, Subject};

/// The instructions between two looks at the wall clock.
const SLICE: u64 = 200_000;
/// Runs are stepped, so only a prologue of more instructions than this is worth compiling.
const SHORT_PROLOGUE: u64 = 5_000_000;
const DEFAULT_LIMIT: Duration = Duration::from_secs(10);

pub struct Program {
    image: Image,
    input: InputSpec,
    description: Description,
    snapshot: Snapshot,
    kernel: Arc<Kernel>,
    folders: Mutex<FolderServer>,
    /// The machine that has run the prologue. The first thread that needs one takes it.
    spare: Mutex<MachineSlot>,
    pid: u32,
    name: String,
    input_pages: Vec<PhysAddr>,
    exit_hooks: Vec<(u64, Hook)>,
    /// What every run has done by the snapshot, and the last instruction of the program itself then.
    prologue: (Outcome, u64),
    end: Nanos,
    max_instructions: u64,
}

impl Program {
    /// Runs the program up to where it reads its input. A run is cut `max_instructions` after that.
    pub fn start(
        setup: &ProgramSetup,
        goal: Option<&str>,
        (max_instructions, deadline): (u64, Instant),
        frontend: &mut dyn Frontend,
    ) -> Result<Self> {
        let Started { description, mut machine, kernel, folders, pid, file, input_pages } = setup.start(frontend)?;
        Engine::Interpreter.install(&mut *machine);
        let (mut scratch, snapshot) = Scratch::with_snapshot(machine);
        let machine = scratch.restore(&snapshot)?;
        let processor = machine.processors()[0];
        let guest = kernel.guest(&processor.state);
        let process = guest.process(pid).context("the program has gone before its first instruction")?;
        let on_host = setup.linux.sysroot.as_ref().map(|root| root.join(file.strip_prefix("/").unwrap_or(&file)));
        let bytes = std::fs::read(on_host.filter(|it| it.is_file()).unwrap_or(file.clone()));
        let binary = Binary::parse(bytes.with_context(|| format!("cannot read {}", file.display()))?);
        let binary = binary
            .with_context(|| format!("name a compiled program, or a script's interpreter: {}", file.display()))?;
        // Only the program and its loader are mapped, and the program comes first unless it has none.
        let mapped =
            guest.mappings(&process).into_iter().find(|it| it.path.as_deref().is_some_and(|it| it.starts_with('/')));
        let bias = mapped
            .context("the program's code cannot be found")?
            .addresses
            .start
            .wrapping_sub(binary.addresses().start);
        let image = Image::new(binary, bias, processor, goal)?;

        let end =
            Nanos(machine.now().0.saturating_add(Nanos::from(setup.run_options.limit.unwrap_or(DEFAULT_LIMIT)).0));
        let (exit_hooks, prologue) =
            (kernel.hook_addresses(&[Hook::GroupExit, Hook::ThreadExit]), (Outcome::new(&image), 0));
        let (input, folders, name) = (setup.input.clone(), Mutex::new(folders), process.name);
        let mut program = Self {
            image,
            input,
            description,
            snapshot,
            kernel,
            folders,
            spare: Mutex::default(),
            pid,
            name,
            input_pages,
            exit_hooks,
            prologue,
            end,
            max_instructions,
        };
        program.skip_prologue(&mut scratch, deadline)?;
        Ok(Self { spare: Mutex::new(MachineSlot(Some(scratch))), ..program })
    }

    /// A probe learns of a read only after it. So the snapshot follows one slice behind, and the last is run twice.
    fn skip_prologue(&mut self, scratch: &mut Scratch, deadline: Instant) -> Result<()> {
        let mut snapshot = std::mem::take(&mut self.snapshot);
        let (mut tracer, first) = (Tracer::new(self, &*scratch.machine, true), instructions(&*scratch.machine));
        let mut is_compiling = false;
        while Instant::now() < deadline {
            let (count, machine) = (instructions(&*scratch.machine), &mut *scratch.machine);
            if self.drive(machine, &mut tracer, count + SLICE, deadline)? {
                let (mut unwatched, never) =
                    (Unwatched(tracer.interest(0)), Instant::now() + Duration::from_secs(86_400));
                self.drive(scratch.restore(&snapshot)?, &mut unwatched, tracer.stopped_at, never)?;
                break;
            }
            ensure!(
                machine.now() < self.end,
                "the program has not read {} when its guest time is over; check --input, or raise --for",
                self.input
            );
            snapshot.advance(scratch);
            if count - first > SHORT_PROLOGUE && !std::mem::replace(&mut is_compiling, true) {
                Engine::Jit.install(&mut *scratch.machine);
            }
        }
        snapshot.advance(scratch);
        (self.prologue, self.snapshot) = ((tracer.outcome, tracer.shadow.path.origin), snapshot);
        self.read_memory(&scratch.machine.processors()[0].state);
        Ok(())
    }

    /// Copies the program's code and data, as the loader has left them, for the sandbox.
    fn read_memory(&mut self, state: &State) {
        let (guest, Image { binary, bias, segments, writable, .. }) = (self.kernel.guest(state), &mut self.image);
        let (Some(process), Ok(file)) = (guest.process(self.pid), object::File::parse(binary.bytes())) else { return };
        let memory = guest.address_space(&process);
        for segment in file.segments() {
            let (start, mut bytes) =
                (segment.address().wrapping_add(*bias), segment.data().unwrap_or_default().to_vec());
            for (index, part) in bytes.chunks_mut(8).enumerate() {
                // What is not in RAM is still as in the file.
                memory.as_ref().and_then(|memory| memory.read(VirtAddr(start) + 8 * index as u64, part));
            }
            segments.push((start, bytes));
        }
        let mappings: Vec<_> = guest.mappings(&process).into_iter().filter(|it| it.permissions.contains('w')).collect();
        let variables = binary.symbols().iter().filter(|it| it.kind == SymbolKind::Variable);
        let variables = variables.map(|it| it.address.wrapping_add(*bias)..it.range().end.wrapping_add(*bias));
        writable.extend(variables.filter(|range| mappings.iter().any(|it| it.addresses.contains(&range.start))));
    }

    /// Runs until the probe stops it, or else up to the instruction count `last` or a limit in time.
    fn drive(&self, machine: &mut dyn Machine, probe: &mut dyn Probe, last: u64, deadline: Instant) -> Result<bool> {
        loop {
            let count = instructions(machine);
            if count >= last || machine.now() >= self.end || Instant::now() >= deadline {
                return Ok(false);
            }
            match machine.run(Until { time: self.end, instructions: Some((0, last.min(count + SLICE))) }, Some(probe)) {
                Stop::Probe => return Ok(true),
                Stop::Halt(halt) => return Err(halt).context("the guest cannot run the program"),
                Stop::Limit | Stop::Device => {}
            }
            for request in machine.take_output().into_iter().filter(|it| it.channel == Channel::Filesystem) {
                let bytes = self.folders.lock().unwrap_or_else(PoisonError::into_inner).answer(&request.bytes);
                machine.input(&Input { processor: 0, channel: Channel::Filesystem, bytes }, 0);
            }
        }
    }

    fn input_addresses(&self) -> impl Iterator<Item = PhysAddr> {
        (0..self.input.count()).map(|index| self.input_pages[index / PAGE_BYTES] + (index % PAGE_BYTES) as u64)
    }
}

fn instructions(machine: &dyn Machine) -> u64 {
    machine.processors()[0].state.counts.instructions
}

impl Subject for Program {
    fn image(&self) -> &Image {
        &self.image
    }

    fn input(&self) -> &InputSpec {
        &self.input
    }

    fn is_closed(&self) -> bool {
        true
    }

    fn run(&self, slot: &mut MachineSlot, model: &Model, deadline: Instant) -> Result<(Path, Outcome)> {
        if slot.0.is_none() {
            std::mem::swap(slot, &mut self.spare.lock().unwrap_or_else(PoisonError::into_inner));
        }
        let machine = slot.restored(&self.description, Engine::Interpreter, &self.snapshot)?;
        let mut tracer = Tracer::new(self, machine, false);
        for (index, address) in self.input_addresses().enumerate() {
            let byte = self.input.item(index, model);
            machine.memories_mut()[0].write(address, &[byte.low() as u8]);
            tracer.shadow.set_byte(address, byte);
        }
        let last = instructions(machine).saturating_add(self.max_instructions);
        if !self.drive(machine, &mut tracer, last, deadline)? {
            tracer.shadow.path.note(Gap::LongRun);
        }
        Ok((tracer.shadow.path, tracer.outcome))
    }
}

/// Ignores what it is shown. With other interests than the last run's, all code would be translated again.
struct Unwatched(Interest);

impl Probe for Unwatched {
    fn interest(&self, _: usize) -> Interest {
        self.0.clone()
    }
}

/// Follows a run to the program's end, or a prologue to the first read of the input.
struct Tracer<'a> {
    program: &'a Program,
    is_prologue: bool,
    shadow: Shadow,
    outcome: Outcome,
    /// Whether the user code that runs is the program's. The agent's may have the same addresses.
    is_in_program: bool,
    stopped_at: u64,
}

impl<'a> Tracer<'a> {
    fn new(program: &'a Program, machine: &dyn Machine, is_prologue: bool) -> Self {
        let (mut shadow, outcome) = (Shadow::new(Path::default()), program.prologue.0.clone());
        shadow.path.origin = program.prologue.1;
        let mut tracer = Self { program, is_prologue, shadow, outcome, is_in_program: false, stopped_at: 0 };
        tracer.look_at_process(&machine.processors()[0].state);
        tracer
    }

    fn look_at_process(&mut self, state: &State) {
        let current = self.program.kernel.guest(state).current().map(|thread| thread.process);
        self.is_in_program = current.is_some_and(|it| it.pid == self.program.pid || it.name == self.program.name);
    }

    fn has_ended(&mut self, step: &Step<'_>, state: &State) -> bool {
        let hook = self.program.exit_hooks.iter().find(|(address, _)| *address == step.pc);
        let Some(exit) = hook.and_then(|&(_, hook)| self.program.kernel.guest(state).exit(hook)) else { return false };
        let is_main = exit.thread.process.pid == self.program.pid;
        if is_main && exit.signal() != 0 {
            self.outcome.crash = Some((signal_name(exit.signal()), self.shadow.path.origin));
        }
        is_main
    }

    fn stop(&mut self, step: &Step<'_>) -> Control {
        self.stopped_at = step.counts.instructions;
        Control::Stop
    }
}

impl Probe for Tracer<'_> {
    fn interest(&self, _: usize) -> Interest {
        let Program { image, exit_hooks, input_pages, .. } = self.program;
        if !self.is_prologue {
            return Interest { every_instruction: true, interrupts: true, ..Interest::default() };
        }
        let hooks = exit_hooks.iter().map(|(address, _)| *address);
        let watch =
            |it: &PhysAddr| Watch { range: it.0..it.0 + PAGE_BYTES as u64, physical: true, reads: true, writes: true };
        Interest {
            addresses: image.paths.addresses().chain(image.goal.iter().copied()).chain(hooks).collect(),
            kinds: vec![Kind::SystemReturn],
            watches: input_pages.iter().map(watch).collect(),
            ..Interest::default()
        }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        if step.privilege == Privilege::Supervisor && self.has_ended(step, state) {
            return self.stop(step);
        }
        if step.privilege == Privilege::User && self.is_in_program {
            self.outcome.arrive(&self.program.image, step.pc, &mut self.shadow.path);
        }
        self.shadow.before(step, state);
        Control::Continue
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        if self.is_prologue
            && step.accesses.iter().any(|it| self.program.input_pages.contains(&it.physical.page_start()))
        {
            self.outcome.has_read_input = true;
            return self.stop(step);
        }
        if !self.is_prologue {
            self.shadow.after(step, state, None);
        }
        match step.event {
            Event::Instruction { kind: Kind::SystemReturn, .. }
                if Cpu::at(step, state).privilege() == Privilege::User =>
            {
                self.look_at_process(state);
            }
            Event::Instruction { .. } if step.privilege == Privilege::User && self.is_in_program => {
                self.outcome.trace.step(&self.program.image.paths, step.pc);
            }
            _ => {}
        }
        Control::Continue
    }
}
