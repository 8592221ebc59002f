//! How some bytes vary from run to run.

/// So many far twins are run where one does not settle a question.
pub const FAR_TWINS: u64 = 5;
/// Among those and the audited run, a copy takes at least this many values. A choice takes fewer.
pub const MANY_VALUES: usize = 5;
/// The smallest block of a cipher that is in use, and more than one character changes in any encoding.
const AVALANCHE_BYTES: usize = 16;

/// Which runs agree. For each run, the audited one first, it holds the index of the first with the same value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Partition(Vec<usize>);

impl Partition {
    pub fn of<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Self {
        let values: Vec<_> = values.into_iter().collect();
        Self(values.iter().filter_map(|value| values.iter().position(|other| other == value)).collect())
    }

    /// That of several things taken together.
    pub fn joint<'a>(all: impl Iterator<Item = &'a Self> + Clone, runs: usize) -> Self {
        Self::of((0..runs).map(|run| all.clone().map(|partition| partition.0[run]).collect::<Vec<_>>()))
    }

    /// How many different values there are.
    pub fn values(&self) -> usize {
        self.0.iter().enumerate().filter(|(run, first)| run == *first).count()
    }

    /// Whether no twin has the audited run's value.
    pub fn is_first_alone(&self) -> bool {
        !self.0[1..].contains(&0)
    }

    /// Whether the runs from this index on have one value.
    pub fn are_all_equal_from(&self, run: usize) -> bool {
        self.0.get(run..).unwrap_or_default().windows(2).all(|pair| pair[0] == pair[1])
    }
}

/// Whether a value of `length` bytes is one-way, given how many of them each near twin changes.
///
/// A twin may change nothing, since a program need not use all of a secret.
pub fn is_avalanche(changes: impl IntoIterator<Item = usize>, length: usize) -> bool {
    let least = changes.into_iter().filter(|&changed| changed > 0).min();
    least.is_some_and(|least| least >= AVALANCHE_BYTES.min(length * 3 / 4))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_bits_are_choices_but_together_they_tell_much() {
        let bits = [[0, 1, 0, 1, 0, 1], [0, 0, 1, 1, 0, 0], [7, 7, 7, 7, 8, 8]].map(Partition::of);
        assert!(bits.iter().all(|bit| bit.values() == 2 && !bit.is_first_alone()));
        assert_eq!(Partition::joint(bits.iter(), 6).values(), 6);
        assert_eq!(Partition::joint([&bits[0], &bits[0]].into_iter(), 6).values(), 2);
    }

    #[test]
    fn a_running_sum_is_no_avalanche() {
        assert!(is_avalanche([32, 31, 0], 32) && is_avalanche([8, 7, 8], 8));
        assert!(!is_avalanche([24, 12, 1], 24) && !is_avalanche([0, 0, 0], 24));
    }
}
