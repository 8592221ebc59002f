//! Where CPython keeps what a traceback needs, on x86-64. Each number is an `offsetof` in that version's headers.

/// `PyObject.ob_type`
pub const TYPE: u64 = 8;
/// `PyTypeObject.tp_name`
pub const TYPE_NAME: u64 = 24;
/// `PyVarObject.ob_size`, and `PyASCIIObject.length`
pub const LENGTH: u64 = 16;
/// `PyBytesObject.ob_sval`
pub const BYTES_DATA: u64 = 32;
/// `PyASCIIObject.state`
pub const STRING_STATE: u64 = 32;
/// `PyThreadState.next`
pub const NEXT_THREAD: u64 = 8;

/// How a frame names its instruction. The format of the line table goes with it.
#[derive(Clone, Copy)]
pub enum Position {
    ByteIndex,
    /// In units of two bytes.
    UnitIndex,
    /// Into the code object, whose `co_code_adaptive` is at `bytecode`.
    Pointer {
        bytecode: u64,
    },
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub version: u8,
    /// `_PyRuntimeState.interpreters.head`
    pub first_interpreter: u64,
    /// `PyInterpreterState.next`
    pub next_interpreter: u64,
    /// `PyInterpreterState.threads.head`, formerly `tstate_head`
    pub first_thread: u64,
    /// `PyThreadState.thread_id`
    pub thread_id: u64,
    /// The pointers that lead from a `PyThreadState` to its innermost frame.
    pub to_frame: &'static [u64],
    /// The frame's `previous`, formerly `f_back`
    pub previous_frame: u64,
    /// The frame's `f_executable`, formerly `f_code`
    pub code: u64,
    /// The frame's `instr_ptr`, formerly `prev_instr` and `f_lasti`
    pub instruction: u64,
    pub position: Position,
    /// `PyCodeObject.co_firstlineno`
    pub first_line: u64,
    /// `PyCodeObject.co_filename`
    pub file: u64,
    /// `PyCodeObject.co_name`
    pub name: u64,
    /// `PyCodeObject.co_linetable`, formerly `co_lnotab`
    pub line_table: u64,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`.
    pub string_headers: [u64; 2],
}

const V9: Layout = Layout {
    version: 9,
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    thread_id: 176,
    to_frame: &[24],
    previous_frame: 24,
    code: 32,
    instruction: 104,
    position: Position::ByteIndex,
    first_line: 40,
    file: 104,
    name: 112,
    line_table: 120,
    string_headers: [48, 72],
};
const V10: Layout = Layout { version: 10, instruction: 96, position: Position::UnitIndex, ..V9 };
const V11: Layout = Layout {
    version: 11,
    first_interpreter: 40,
    first_thread: 16,
    thread_id: 152,
    to_frame: &[56, 8],
    previous_frame: 48,
    instruction: 56,
    position: Position::Pointer { bytecode: 184 },
    first_line: 72,
    file: 112,
    name: 120,
    line_table: 136,
    ..V10
};
const V12: Layout = Layout {
    version: 12,
    first_thread: 72,
    thread_id: 136,
    to_frame: &[56, 0],
    previous_frame: 8,
    code: 0,
    position: Position::Pointer { bytecode: 192 },
    first_line: 68,
    string_headers: [40, 56],
    ..V11
};
const V13: Layout = Layout {
    version: 13,
    first_interpreter: 632,
    next_interpreter: 7264,
    first_thread: 7344,
    thread_id: 152,
    to_frame: &[72],
    position: Position::Pointer { bytecode: 200 },
    ..V12
};
const V14: Layout = Layout {
    version: 14,
    first_interpreter: 808,
    next_interpreter: 7272,
    position: Position::Pointer { bytecode: 208 },
    ..V13
};

pub const LAYOUTS: &[Layout] = &[V9, V10, V11, V12, V13, V14];
