//! Tests that have many cases run a few by default, and all of them as a long test.

/// Which of a test's two runs this is.
#[derive(Clone, Copy, PartialEq)]
pub enum Suite {
    Quick,
    Long,
}

impl Suite {
    /// The first `quick` cases, or in the long suite all of them.
    pub fn take<T>(self, quick: usize, cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        cases.into_iter().take(if self == Self::Quick { quick } else { usize::MAX })
    }
}

/// Makes two tests of `fn NAME(suite: Suite)`: `NAME::quick`, and `NAME::long`, which is ignored by default.
macro_rules! quick_and_long {
    ($name:ident) => {
        mod $name {
            #[test]
            fn quick() {
                super::$name($crate::suite::Suite::Quick);
            }

            #[test]
            #[ignore = "long"]
            fn long() {
                super::$name($crate::suite::Suite::Long);
            }
        }
    };
}
pub(crate) use quick_and_long;
