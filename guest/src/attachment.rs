//! How a recording holds the ELF file of each bare kernel or firmware.

use sysemu_replay::{Recorder, Recording, ReplayError};

/// The attachment that serves each processor which has none of its own.
const SHARED: &str = "program";

/// One processor's own attachment. An empty one says that its program came without an ELF file.
fn own(processor: usize) -> String {
    format!("{SHARED}:{processor}")
}

/// Attaches the ELF file of each processor that has one. The last one's is stored once for all that run it.
pub fn attach_programs(recorder: &mut Recorder, programs: Vec<Option<Vec<u8>>>) -> Result<(), ReplayError> {
    let shared = programs.last().cloned().flatten();
    for (processor, program) in programs.into_iter().enumerate().filter(|(_, program)| *program != shared) {
        recorder.attach(&own(processor), program.unwrap_or_default())?;
    }
    shared.into_iter().try_for_each(|program| recorder.attach(SHARED, program))
}

/// For each processor, what `parse` makes of its ELF file. A file that several share is parsed once.
pub fn attached_programs<T: Clone>(
    recording: &Recording,
    parse: impl Fn(Vec<u8>) -> Option<T>,
) -> Result<Vec<Option<T>>, ReplayError> {
    let shared = recording.attachment(SHARED)?.and_then(&parse);
    let program = |processor| match recording.attachment(&own(processor))? {
        None => Ok(shared.clone()),
        Some(file) if file.is_empty() => Ok(None),
        Some(file) => Ok(parse(file)),
    };
    (0..recording.end().counts.len()).map(program).collect()
}
