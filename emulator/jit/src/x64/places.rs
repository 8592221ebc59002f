//! Where each live value is: in host registers, in the frame, or both.

use smallvec::SmallVec;
use sysemu_ir::{Reg, Value, Width};

use super::abi::{self, NEAR_SPILLS, Near, Scratch};
use super::assembler::{HostReg, Mem};

/// A copy of a value in the frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// A guest register that still holds it.
    Register(Reg),
    Spill(usize),
    /// See [`Near::StackAddend`].
    StackAddend,
}

impl Backing {
    /// Its address, and how much of the value is there. The rest is zero.
    pub fn locate(self, vector: bool) -> (Mem, Width) {
        match self {
            Self::Register(reg) => (abi::register(reg), reg.width),
            Self::StackAddend => (abi::near(Near::StackAddend, 0), Width::W64),
            Self::Spill(slot) if !vector && slot < NEAR_SPILLS => (abi::near(Near::Spills, slot), Width::W64),
            Self::Spill(slot) => (abi::scratch(Scratch::Spills, slot), if vector { Width::W128 } else { Width::W64 }),
        }
    }
}

const EMPTY: u16 = u16::MAX;

#[derive(Clone)]
pub struct Places {
    /// The slot of each register's value, or [`EMPTY`]. Plain numbers let the host search them all at once.
    held: [u16; 32],
    pub backed: SmallVec<[(Value, Backing); 24]>,
}

impl Default for Places {
    fn default() -> Self {
        Self { held: [EMPTY; 32], backed: SmallVec::new() }
    }
}

impl Places {
    #[inline]
    pub fn holder(&self, value: Value) -> Option<HostReg> {
        let mut matches = [0; 32];
        matches.iter_mut().zip(self.held).for_each(|(is, held)| *is = u8::from(held == value.slot() as u16));
        let [scalars, vectors] = bytemuck::cast::<_, [u128; 2]>(matches);
        let bits = if scalars != 0 { scalars.trailing_zeros() } else { 128 + vectors.trailing_zeros() };
        (bits < 256).then_some(HostReg((bits / 8) as u8))
    }

    pub fn content(&self, reg: HostReg) -> Option<Value> {
        value_in(self.held[usize::from(reg.0)])
    }

    pub fn set_content(&mut self, reg: HostReg, value: Option<Value>) {
        self.held[usize::from(reg.0)] = value.map_or(EMPTY, |value| value.slot() as u16);
    }

    /// The values in host registers.
    pub fn held(&self) -> impl Iterator<Item = Value> {
        self.held.into_iter().filter_map(value_in)
    }

    pub fn empty_registers(&mut self) {
        self.held = [EMPTY; 32];
    }

    pub fn backing(&self, value: Value) -> Option<Backing> {
        self.backed.iter().find(|(backed, _)| *backed == value).map(|&(_, backing)| backing)
    }

    pub fn has(&self, value: Value) -> bool {
        self.holder(value).is_some() || self.backing(value).is_some()
    }

    /// Gives `value` a spill slot, for the caller to fill.
    pub fn reserve_spill(&mut self, value: Value) -> Backing {
        let free = |slot: &Backing| self.backed.iter().all(|(_, taken)| taken != slot);
        let slot = (0..).map(Backing::Spill).find(free).expect("the range is endless");
        self.backed.push((value, slot));
        slot
    }

    pub fn forget(&mut self, value: Value) {
        self.held.iter_mut().for_each(|held| *held |= EMPTY * u16::from(*held == value.slot() as u16));
        if self.backed.iter().any(|(backed, _)| *backed == value) {
            self.backed.retain(|(backed, _)| *backed != value);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(Value) -> bool) {
        self.held.iter_mut().filter(|held| value_in(**held).is_some_and(|it| !keep(it))).for_each(|held| *held = EMPTY);
        self.backed.retain(|(value, _)| keep(*value));
    }
}

fn value_in(held: u16) -> Option<Value> {
    (held != EMPTY).then(|| Value::of_op(held.into()))
}
