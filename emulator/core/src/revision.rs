//! The revisions of the machines.

/// Which behaviour of a board and its CPU is meant. A change that a guest can see goes behind a new one, so that old
/// recordings still replay. `docs/format.md` lists what each changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    One = 1,
    Two,
}

impl Revision {
    /// That of every new machine.
    pub const NEWEST: Self = Self::Two;

    /// The revision that a recording calls `number`, if this build has it.
    pub fn numbered(number: u32) -> Option<Self> {
        [Self::One, Self::Two].into_iter().find(|&revision| revision as u32 == number)
    }
}
