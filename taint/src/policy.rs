//! The optional rules of propagation.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::TaintError;

/// Which of the optional rules apply. Parses and prints as the value of `--policy`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Policy {
    /// A small load through a tainted index is tainted.
    pub lookup_table: bool,
    /// Every load through a tainted address is tainted.
    pub pointer: bool,
    /// Each computed byte that comes out zero is clean.
    pub zero_output: bool,
}

impl Policy {
    /// Only copies and computation spread tags.
    pub const NONE: Self = Self { lookup_table: false, pointer: false, zero_output: false };

    /// For checking timing, where a secret that happens to be zero is still a secret.
    pub const TIMING: Self = Self { lookup_table: true, ..Self::NONE };

    /// Whether a position in memory is followed from the search that finds it to the load that uses it, and no
    /// further. Both rules mark a value with a tag on a zero byte, which only `zero_output` leaves free for that.
    pub(crate) fn follows_positions(self) -> bool {
        self.lookup_table && self.zero_output && !self.pointer
    }

    fn switches(&mut self) -> [(&'static str, &mut bool); 3] {
        [
            ("lookup-table", &mut self.lookup_table),
            ("pointer", &mut self.pointer),
            ("zero-output", &mut self.zero_output),
        ]
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self { lookup_table: true, pointer: false, zero_output: true }
    }
}

impl FromStr for Policy {
    type Err = TaintError;

    fn from_str(list: &str) -> Result<Self, TaintError> {
        let is_none = |word: &str| word.trim().eq_ignore_ascii_case("none");
        let mut policy = Self::NONE;
        if is_none(list) {
            return Ok(policy);
        }
        for word in list.split(',').map(str::trim) {
            match policy.switches().into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name)) {
                Some((_, switch)) => *switch = true,
                None if is_none(word) => return Err(TaintError::NoneAmongPolicies),
                None => return Err(TaintError::UnknownPolicy(word.to_owned())),
            }
        }
        Ok(policy)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut policy = *self;
        let names: Vec<_> = policy.switches().into_iter().filter(|(_, on)| **on).map(|(name, _)| name).collect();
        if names.is_empty() { f.write_str("none") } else { f.write_str(&names.join(",")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_what_it_parses() {
        for list in ["none", "pointer", "lookup-table,zero-output", "lookup-table,pointer,zero-output"] {
            assert_eq!(list.parse::<Policy>().unwrap().to_string(), list);
        }
        assert_eq!(" Zero-Output , lookup-table".parse(), Ok(Policy::default()));
    }

    #[test]
    fn names_the_mistake() {
        assert_eq!("pointers".parse::<Policy>(), Err(TaintError::UnknownPolicy("pointers".into())));
        assert_eq!("".parse::<Policy>(), Err(TaintError::UnknownPolicy(String::new())));
        assert_eq!("none,pointer".parse::<Policy>(), Err(TaintError::NoneAmongPolicies));
    }
}
