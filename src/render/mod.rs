//! Reports as people read them.

mod analyses;
mod answers;
mod audit;
mod audit_sarif;
pub mod finding;
mod lcov;
mod page;
mod sarif;
mod symbolic;

use std::io::{self, Write};

pub use analyses::{Check, Checked, Outline, write_flame_graph, write_folded, write_lcov, write_sequence};
pub use analyses::{Emitted, Marked, PathReport, Trained, write_predicted};
pub use answers::Answer;
pub use audit_sarif::write_sarif;
pub use finding::At;
pub use page::{Page, SourceLines};
pub use symbolic::{write_explored_lcov, write_machine_dot, write_machine_page};

/// What `write` writes.
pub fn text_of(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut text = Vec::new();
    write(&mut text).expect("a vector takes any text");
    String::from_utf8_lossy(&text).into_owned()
}

/// `text` as the contents of an HTML or SVG element.
fn markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
