//! A processor whose only instruction is the IR under test.

use std::sync::Arc;

use sysemu_core::{
    Access, Addressing, Architecture, Context, Fault, Halt, Layout, LiftError, Limit, Memory, Mode, NamedRegister,
    NoDevices, Pass, PhysAddr, Poll, Privilege, Processor, Registers, Stop, Tagged, VirtAddr, Walk,
};
use sysemu_ir::{Builder, Kind, Lifted, Next, Reg, Value, Width};
use sysemu_taint::{Cut, Policy, TaintPass};

const PC: Reg = Reg::new(0, Width::W64);
pub const STACK_POINTER: Reg = Reg::new(8, Width::W64);
/// Always tagged, so that the engine always runs tracked code.
const BYSTANDER: Reg = Reg::new(16, Width::W64);
pub const SCALAR_RESULT: Reg = Reg::new(24, Width::W64);
const VECTOR_RESULT: Reg = Reg::new(32, Width::W128);
pub const INPUTS: [Reg; 5] = [
    Reg::new(48, Width::W64),
    Reg::new(56, Width::W64),
    Reg::new(64, Width::W64),
    Reg::new(80, Width::W128),
    Reg::new(96, Width::W128),
];
/// The address of a page that instructions may use.
pub const DATA: u64 = 0x1000;

/// The values of [`INPUTS`]: three scalars and two vectors.
#[derive(Clone, Copy)]
pub struct Inputs {
    pub x: Value,
    pub y: Value,
    pub z: Value,
    pub u: Value,
    pub v: Value,
}

pub type Build = Arc<dyn Fn(&mut Builder, Inputs) -> Value + Send + Sync>;

struct OneInstruction {
    layout: Layout,
    build: Build,
}

impl Addressing for OneInstruction {
    fn walk(&self, _: &Registers, _: &Memory, address: VirtAddr, _: Access, _: Privilege) -> Result<Walk, Fault> {
        Ok(Walk::fixed(PhysAddr(address.0)))
    }
}

impl Architecture for OneInstruction {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn mode(&self, _: &Registers) -> Mode {
        Mode::default()
    }

    fn lift(&self, builder: &mut Builder, _: Mode, _: u64, _: &[u8]) -> Result<Lifted, LiftError> {
        let [x, y, z, u, v] = INPUTS.map(|reg| builder.get(reg));
        let result = (self.build)(builder, Inputs { x, y, z, u, v });
        builder.put(if builder.block().is_vector(result) { VECTOR_RESULT } else { SCALAR_RESULT }, result);
        Ok(Lifted { length: 1, ticks: 1, kind: Kind::Plain, next: Next::Jump(Value::ZERO) })
    }

    fn poll(&self, _: &mut Context<'_>) -> Result<Poll, Halt> {
        Ok(Poll::Run)
    }

    fn enter_exception(&self, _: &mut Context<'_>, _: Fault) -> Result<u16, Halt> {
        Err(Halt::Reset)
    }
}

/// One instruction on the interpreter and on the JIT.
pub struct Bench([Processor; 2]);

impl Bench {
    pub fn new(policy: Policy, cuts: &[Cut], build: Build) -> Self {
        Self::compiling_after(0, Arc::new(TaintPass::new(policy, cuts)), build)
    }

    pub fn compiling_after(threshold: u32, pass: Arc<dyn Pass>, build: Build) -> Self {
        let registers = [PC, STACK_POINTER, BYSTANDER, SCALAR_RESULT, VECTOR_RESULT].into_iter().chain(INPUTS);
        let layout = Layout {
            pc: PC,
            stack_pointer: STACK_POINTER,
            flags: None,
            arguments: vec![INPUTS[0]],
            results: vec![SCALAR_RESULT],
            hot: vec![INPUTS[0], SCALAR_RESULT],
            registers: registers.map(|reg| NamedRegister::new(format!("r{}", reg.offset), reg)).collect(),
            lookahead: 0,
            one_tick_each: true,
            general_bytes: 0,
            runs_long: true,
            data_page: None,
        };
        let architecture = Arc::new(OneInstruction { layout, build });
        let mut processors = [(); 2].map(|()| Processor::new(0, architecture.clone(), 2 * DATA as usize).unwrap());
        sysemu_jit::install(&mut processors[1], sysemu_jit::Settings::after(threshold));
        for processor in &mut processors {
            processor.set_pass(Some(pass.clone()));
            processor.state.registers_mut().set_tagged(BYSTANDER, Tagged::byte(1, 0x80));
        }
        Self(processors)
    }

    /// Puts clean bytes at [`DATA`].
    pub fn with_data(mut self, bytes: &[u8]) -> Self {
        self.0.iter_mut().for_each(|processor| processor.state.memory.write(PhysAddr(DATA), bytes).unwrap());
        self
    }

    /// Runs the instruction, checks that the engines agree, and returns its result. Missing inputs are clean zeros.
    pub fn run(&mut self, inputs: &[Tagged]) -> Tagged {
        self.repeat(inputs, 1)
    }

    /// The same, for an instruction that runs so many `times` in a row.
    pub fn repeat(&mut self, inputs: &[Tagged], times: u64) -> Tagged {
        let [interpreted, compiled] = self.0.each_mut().map(|processor| {
            for (index, reg) in INPUTS.into_iter().enumerate() {
                processor.state.registers_mut().set_tagged(reg, inputs.get(index).copied().unwrap_or_default());
            }
            let limit = Limit::instructions(processor.state.counts.instructions + times);
            assert_eq!(processor.run(&mut NoDevices, limit, None), Stop::Limit);
            let read = |reg| processor.state.registers().get_tagged(reg);
            let [scalar, vector] = [SCALAR_RESULT, VECTOR_RESULT].map(read);
            let result = Tagged { value: scalar.value | vector.value, tags: scalar.tags | vector.tags };
            (result, INPUTS.map(read), &processor.state.memory.tags()[DATA as usize..][..64])
        });
        assert_eq!(interpreted, compiled, "the engines differ on {inputs:x?}");
        compiled.0
    }
}
