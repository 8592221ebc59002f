//! Names a finding by what a rebuild leaves alone.

use sysemu_flows::Finding;
use sysemu_guest::Frame;

use super::frames::is_system;

/// A hash of the finding's form, its kind of place and the program's functions that wrote it, or that freed it.
///
/// Addresses, lines and the name of the executable stay out, and so do the routines that the kernel and the C
/// library choose by processor.
pub fn fingerprint(finding: &Finding) -> String {
    let owner = &finding.owner;
    let freed_by = finding.discarded.as_ref().map(|discarded| &discarded.by);
    let mut functions: Vec<_> =
        freed_by.unwrap_or(&finding.written_by).iter().filter(|it| !is_system(it)).filter_map(stable_name).collect();
    functions.dedup();
    let file = owner.path.as_deref().filter(|_| owner.region.is_none());
    let symbol = owner.symbol.as_deref().filter(|_| freed_by.is_none()).map(without_suffix);
    let identity = serde_json::json!([finding.space, finding.form, owner.kind, owner.region, symbol, file, functions]);
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(identity.to_string().as_bytes()))
}

/// The function's name, unless it is only an address.
fn stable_name(frame: &Frame) -> Option<&str> {
    let is_address = frame.function.starts_with("0x") || frame.function.contains("+0x");
    (!is_address).then(|| without_suffix(&frame.function))
}

/// Drops an offset, and what compilers append to clones and local statics: `check.constprop.0`, `buffer.1`.
fn without_suffix(name: &str) -> &str {
    name.split(['.', '+']).next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written_by(address: u64, frames: &[(&str, &str)]) -> String {
        let frame = |&(module, function): &(&str, &str)| Frame {
            function: function.into(),
            module: Some(module.into()),
            line: Some(address as u32),
            address,
            ..Frame::default()
        };
        fingerprint(&Finding { address, written_by: frames.iter().map(frame).collect(), ..Finding::default() })
    }

    #[test]
    fn only_the_programs_own_functions_matter() {
        let first = written_by(1, &[("libc.so.6", "memcpy_sse2"), ("old", "check.isra.0"), ("old", "old+0x12")]);
        assert_eq!(first, written_by(2, &[("kernel", "pipe_read"), ("new", "check"), ("new", "new+0x34")]));
        assert_ne!(first, written_by(1, &[("old", "store")]));
    }
}
