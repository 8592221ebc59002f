//! Deriving tags. They are not in a recording: they follow from it and from [`Rules`], and are cached.

mod cache;
mod port;
mod rules;
mod touches;

pub(crate) use cache::{CacheWriter, TagCache, TagState};
pub(crate) use port::PortState;
pub use rules::{InitialTag, NewEditor, Rules, TagEditor};
pub(crate) use touches::WriteTracker;
pub use touches::{Touch, Touches};
