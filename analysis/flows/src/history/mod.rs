//! The past of tainted bytes, found by replaying under probes.

mod blame;
mod change_log;
mod changes;
mod copy;
mod lifetime;
mod live_copies;
mod past_copies;
mod repeats;
mod shadow;
mod site;
mod timeline;
mod watcher;
mod writers;

pub use blame::FindingsAt;
pub(crate) use blame::{MAX_PAGE_COPIES, blame};
pub(crate) use lifetime::lifetime;
pub(crate) use repeats::split_by_writer;
pub(crate) use site::{SiteQueries, set_birth};
pub(crate) use writers::{contents, last_writes};
