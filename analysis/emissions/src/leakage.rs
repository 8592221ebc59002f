//! What a cycle draws from the supply, in the usual model of a small processor: a part for the unit that works, and
//! a part for each bit that flips on the instruction bus or in the data.

use sysemu_avr::decode::{self, Instruction};

/// Seven kinds of instruction, each with its first cycle and its later ones.
pub const UNITS: usize = 14;
const TRANSFER: usize = 5;

/// What the code alone says about one cycle.
#[derive(Clone, Copy)]
pub struct Activity {
    pub unit: usize,
    /// The bits that flip on the instruction bus.
    pub fetched: f32,
}

/// The weights of a simulated chip. They are plausible, and not measured.
#[derive(Clone, Copy)]
pub struct Leakage {
    pub units: [f32; UNITS],
    pub per_fetched_bit: f32,
    pub per_data_bit: f32,
}

impl Default for Leakage {
    fn default() -> Self {
        let units = [10., 10., 11., 11., 15., 16., 12., 15., 13., 17., 11., 9., 12., 18.];
        Self { units, per_fetched_bit: 1.0, per_data_bit: 0.5 }
    }
}

impl Leakage {
    pub(crate) fn level(&self, Activity { unit, fetched }: Activity, data_bits: u32) -> f32 {
        self.units[unit] + self.per_fetched_bit * fetched + self.per_data_bit * data_bits as f32
    }
}

fn word(flash: &[u8], address: u32) -> u16 {
    flash.get(address as usize..).and_then(<[u8]>::first_chunk).map_or(0xffff, |&bytes| u16::from_le_bytes(bytes))
}

/// The cycles of the instruction at `pc`, or with `None` of entering a handler. The last fetches the word at `next`.
pub fn activities(
    flash: &[u8],
    pc: Option<u32>,
    next: Option<u32>,
    cycles: u32,
) -> impl Iterator<Item = Activity> + use<> {
    /// What is taken to flip for a word that is not known.
    const USUAL_BITS: f32 = 6.0;
    let words = pc.map(|pc| [word(flash, pc), word(flash, pc + 2)]);
    let kind = match pc.zip(words).and_then(|(pc, words)| Instruction::decode(pc, words)) {
        Some(Instruction::Binary(..) | Instruction::Unary(..) | Instruction::Adiw(..) | Instruction::Sbiw(..)) => 1,
        Some(Instruction::Multiply(..)) => 2,
        Some(Instruction::Load(..)) => 3,
        Some(Instruction::Store(..) | Instruction::SetIo { .. }) => 4,
        Some(Instruction::Jump(_) | Instruction::Branch { .. } | Instruction::Skip(_)) => TRANSFER,
        Some(Instruction::Call(_) | Instruction::Ret | Instruction::Reti) | None => TRANSFER,
        Some(Instruction::LoadProgram { .. }) => 6,
        Some(_) => 0,
    };
    let [first, second] =
        words.map_or([0; 2], |[first, second]| [first, if decode::length(first) > 2 { second } else { first }]);
    let flips = |a: u16, b: u16| (a ^ b).count_ones() as f32;
    let last = next.map_or(USUAL_BITS, |next| flips(second, word(flash, next)));
    (0..cycles).map(move |cycle| Activity {
        unit: 2 * kind + usize::from(cycle > 0),
        fetched: if cycle == 0 { flips(first, second) } else { 0.0 } + if cycle + 1 == cycles { last } else { 0.0 },
    })
}
