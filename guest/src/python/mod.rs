//! The frames of a Python script, read from the memory of the CPython that runs it.

mod layout;
mod lines;

use std::iter::successors;

use sysemu_core::{State, VirtAddr};
use sysemu_linux::{AddressSpace, Frame, Vmi};
use sysemu_x86::registers::FS;

use crate::little_endian;
use layout::{LAYOUTS, Layout, Position};

/// What a script's frames have as their module.
pub const SCRIPT_MODULE: &str = "python";
/// The interpreter's function that runs bytecode.
const EVALUATOR: &str = "_PyEval_EvalFrameDefault";
/// Python's own limit of recursion. It also bounds the lists of a damaged interpreter.
const MAX_LINKS: usize = 1000;
const MAX_OBJECT_BYTES: u64 = 1 << 24;

/// The minor version of CPython 3, if `module` is its program or its library. Builds for debugging or for free threads
/// have a letter after it, and other layouts.
pub fn interpreter_version(module: &str) -> Option<u8> {
    module.strip_prefix("lib").unwrap_or(module).strip_prefix("python3.")?.split('.').next()?.parse().ok()
}

/// If the current thread runs a script, adds its frames to the native `stack`, before the code that interprets them.
pub(crate) fn add_script_frames(guest: Vmi, state: &State, stack: &mut Vec<Frame>) -> Option<()> {
    let version_of = |(at, frame): (usize, &Frame)| Some((at, interpreter_version(frame.module.as_deref()?)?));
    let (innermost, version) = stack.iter().enumerate().find_map(version_of)?;
    let process = guest.current()?.process;
    let file = guest.loaded_file(&process, stack[innermost].address)?;
    let runtime = file.binary.filter(|binary| binary.address_bytes() == 8)?.symbols().address("_PyRuntime")?;
    let layout = LAYOUTS.iter().find(|layout| layout.version == version)?;
    let python = Interpreter { memory: guest.address_space(&process)?, layout };

    let at = stack.iter().position(|frame| frame.function.starts_with(EVALUATOR)).unwrap_or(innermost);
    // A thread's ID is `pthread_self()`, at which its FS segment starts.
    let first = python.current_frame(runtime.wrapping_add(file.bias), state.registers().get(FS.base))?;
    let address = stack[at].address;
    let frames = python.list(Some(first), layout.previous_frame).filter_map(|frame| python.describe(frame));
    stack.splice(at..at, frames.map(|frame| Frame { address, ..frame }));
    Some(())
}

struct Interpreter<'a> {
    memory: AddressSpace<'a>,
    layout: &'static Layout,
}

impl Interpreter<'_> {
    fn word(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.word(object.wrapping_add(offset))
    }

    fn pointer(&self, object: u64, offset: u64) -> Option<u64> {
        // Since 3.14, a frame's references have flags in their low bits.
        self.word(object, offset).map(|pointer| pointer & !7).filter(|&pointer| pointer != 0)
    }

    fn list(&self, first: Option<u64>, next: u64) -> impl Iterator<Item = u64> {
        successors(first, move |&object| self.pointer(object, next)).take(MAX_LINKS)
    }

    fn current_frame(&self, runtime: u64, thread_id: u64) -> Option<u64> {
        let layout = self.layout;
        let interpreters = self.list(self.pointer(runtime, layout.first_interpreter), layout.next_interpreter);
        let threads = interpreters.flat_map(|it| self.list(self.pointer(it, layout.first_thread), layout::NEXT_THREAD));
        let mut own = threads.filter(|&thread| self.word(thread, layout.thread_id) == Some(thread_id));
        own.find_map(|thread| layout.to_frame.iter().try_fold(thread, |object, &offset| self.pointer(object, offset)))
    }

    /// `None` for the frames that the interpreter puts between calls from C.
    fn describe(&self, frame: u64) -> Option<Frame> {
        let (layout, code) = (self.layout, self.pointer(frame, self.layout.code)?);
        let type_name = self.word(self.pointer(code, layout::TYPE)?, layout::TYPE_NAME)?;
        (self.memory.text(type_name, 8) == "code").then_some(())?;
        let file = self.string(self.pointer(code, layout.file)?).filter(|file| file != "<shim>")?;
        let function = self.string(self.pointer(code, layout.name)?)?;
        let (file, module) = (Some(file), Some(SCRIPT_MODULE.into()));
        Some(Frame { function, file, line: self.line(frame, code), module, address: 0 })
    }

    fn line(&self, frame: u64, code: u64) -> Option<u32> {
        let (layout, table) = (self.layout, self.pointer(code, self.layout.line_table)?);
        let table = self.bytes(table.wrapping_add(layout::BYTES_DATA), self.word(table, layout::LENGTH)?)?;
        let position = self.word(frame, layout.instruction)?;
        let distance = match layout.position {
            Position::ByteIndex => lines::in_increments(&table, (position as u32).into()),
            Position::UnitIndex => lines::in_ranges(&table, 2 * u64::from(position as u32))?,
            Position::Pointer { bytecode } => {
                lines::in_locations(&table, position.checked_sub(code.wrapping_add(bytecode))? / 2)?
            }
        };
        u32::try_from(i64::from(self.word(code, layout.first_line)? as u32) + distance).ok()
    }

    /// A compact string, as all names and paths in code are.
    fn string(&self, object: u64) -> Option<String> {
        let state = self.word(object, layout::STRING_STATE)?;
        let (width, is_ascii) = (state >> 2 & 7, state >> 6 & 1 != 0);
        [1, 2, 4].contains(&width).then_some(())?;
        let data = object.wrapping_add(self.layout.string_headers[usize::from(!is_ascii)]);
        let bytes = self.bytes(data, self.word(object, layout::LENGTH)?.checked_mul(width)?)?;
        let character = |unit| char::from_u32(little_endian(unit) as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        Some(bytes.chunks(width as usize).map(character).collect())
    }

    fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (length <= MAX_OBJECT_BYTES).then_some(length)? as usize];
        self.memory.read(VirtAddr(address), &mut bytes).map(|()| bytes)
    }
}
