//! The values that a pass has [observed](sysemu_ir::Op::Observe) in one page of code, while that was interpreted.

use rustc_hash::FxHashMap;

/// Code that observes runs so often before it is compiled. No value leads by more votes, so that a change soon shows.
pub(crate) const SAMPLES: u8 = 8;
/// A value is usual once it leads by so many votes.
const USUAL: u8 = 3;
/// The votes that another value takes away. A wrong guess costs more than a right one gains.
const PENALTY: u8 = 3;

/// For each site, the value that leads there, and by how many votes.
#[derive(Default)]
pub struct ValueProfile(FxHashMap<u32, (u16, u8)>);

impl ValueProfile {
    #[inline]
    pub(crate) fn is_in_use(&self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn note(&mut self, site: u32, value: u16) {
        let (leader, lead) = self.0.entry(site).or_default();
        if *leader == value {
            *lead = SAMPLES.min(*lead + 1);
        } else {
            (*leader, *lead) = lead.checked_sub(PENALTY).map_or((value, 1), |lead| (*leader, lead));
        }
    }

    pub(crate) fn usual(&self, site: u32) -> Option<u16> {
        self.0.get(&site).and_then(|&(leader, lead)| (lead >= USUAL).then_some(leader))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usual_of(values: &[u16]) -> Option<u16> {
        let mut profile = ValueProfile::default();
        values.iter().for_each(|&value| profile.note(7, value));
        profile.usual(7)
    }

    #[test]
    fn a_value_is_usual_despite_an_exception_or_a_different_start_but_not_if_it_alternates() {
        assert_eq!(usual_of(&[5, 5, 5, 5, 5, 5, 0, 5]), Some(5));
        assert_eq!(usual_of(&[0, 0, 0, 0, 5, 5, 5, 5]), Some(5));
        assert_eq!(usual_of(&[5, 5, 0, 5, 5, 0, 5, 5]), None);
    }
}
