//! What tags mean: where they come from, what they are called, and how they spread.
//!
//! The emulator keeps one tag byte beside each byte of a machine and gives it no meaning. Here each
//! bit of that byte is a label, a [`Tagger`] decides which inputs carry which, and a [`Policy`]
//! selects the rules by which computed values inherit them.

mod cut;
mod error;
mod label;
mod pass;
mod policy;
mod settings;
mod source;
mod tagger;

pub use cut::{Cut, CutKind};
pub use error::TaintError;
pub use label::Labels;
pub use pass::{TaintPass, TimingLeak};
pub use policy::Policy;
pub use settings::Settings;
pub use source::{LabelledSource, Source, Sources};
pub use tagger::Tagger;
