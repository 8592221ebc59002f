//! Virtual and physical addresses.

use std::fmt;
use std::ops::{Add, Range};

use serde::{Deserialize, Serialize};

/// The unit of translation, dirty tracking and checkpoints.
pub const PAGE_BYTES: usize = 4096;

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            /// The first address of page `number`.
            #[inline]
            pub const fn of_page(number: usize) -> Self {
                Self(number as u64 * PAGE_BYTES as u64)
            }

            #[inline]
            pub const fn page_number(self) -> usize {
                (self.0 / PAGE_BYTES as u64) as usize
            }

            #[inline]
            pub const fn page_start(self) -> Self {
                Self(self.0 & !(PAGE_BYTES as u64 - 1))
            }

            #[inline]
            pub const fn page_offset(self) -> usize {
                self.0 as usize % PAGE_BYTES
            }

            /// How many bytes there are from here to the end of the page.
            #[inline]
            pub const fn left_in_page(self) -> usize {
                PAGE_BYTES - self.page_offset()
            }
        }

        /// Wraps, as guest addresses do.
        impl Add<u64> for $name {
            type Output = Self;

            #[inline]
            fn add(self, offset: u64) -> Self {
                Self(self.0.wrapping_add(offset))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }
    };
}

/// Cuts `range` at the end of each page.
pub fn split_at_pages(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let part = move |start: u64| start..range.end.min(start.saturating_add(VirtAddr(start).left_in_page() as u64));
    std::iter::successors(Some(part(range.start)), move |last| Some(part(last.end))).take_while(|it| !it.is_empty())
}

address! {
    /// An address as guest code uses it.
    VirtAddr
}
address! {
    /// An offset into a processor's memory. Past its end lie devices.
    PhysAddr
}
