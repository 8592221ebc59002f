//! Reads a system call from the registers. A 32-bit call gets the name and the arguments of its 64-bit equivalent.

use serde::{Deserialize, Serialize};
use syscalls::{x86, x86_64};
use sysemu_core::{Registers, VirtAddr};
use sysemu_x86::registers::{CSTAR, LSTAR, PC, R8, R9, R10, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, SYSENTER_EIP};

use crate::guest::Vmi;
use crate::raw::AddressSpace;
use crate::stack::saved_registers;

/// The functions of `socketcall`, numbered from 1.
const SOCKET_CALLS: [&str; 20] = [
    "socket",
    "bind",
    "connect",
    "listen",
    "accept",
    "getsockname",
    "getpeername",
    "socketpair",
    "sendto",
    "recvfrom",
    "sendto",
    "recvfrom",
    "shutdown",
    "setsockopt",
    "getsockopt",
    "sendmsg",
    "recvmsg",
    "accept4",
    "recvmmsg",
    "sendmmsg",
];
/// The error of a call that was given a bad address.
pub const EFAULT: u32 = 14;
const EINTR: u32 = 4;
/// The kernel's own errors for a call that a signal has interrupted, from `ERESTARTSYS` on.
const RESTARTS: [u32; 4] = [512, 513, 514, 516];
/// The highest error number. A result that is minus one of them is a failure.
const MAX_ERRNO: i64 = 4095;

/// A system call as it is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemCall {
    pub arguments: [u64; 6],
    number: u32,
    is_32_bit: bool,
    /// The number of the 64-bit call that does the same.
    equivalent: Option<u32>,
}

/// Whether programs of either width have a system call of this name.
pub fn is_system_call(name: &str) -> bool {
    name.parse::<x86_64::Sysno>().is_ok() || name.parse::<x86::Sysno>().is_ok()
}

impl SystemCall {
    /// Its name on x86-64, or else its 32-bit one. It is empty for a number that is not known.
    pub fn name(&self) -> &'static str {
        self.equivalent.and_then(|number| x86_64::Sysno::new(number as usize)).map_or(self.own_name(), |it| it.name())
    }

    /// Whether a user may mean it by `name`: `mmap2` is `mmap` too.
    pub fn is_named(&self, name: &str) -> bool {
        self.name() == name || self.own_name() == name
    }

    /// The size of the caller's pointers.
    pub fn word_bytes(&self) -> usize {
        if self.is_32_bit { 4 } else { 8 }
    }

    /// What it has returned to the user code that `registers` now run, or the number of its error.
    pub fn result(&self, registers: &Registers) -> Result<u64, u32> {
        self.result_of(registers.get(RAX))
    }

    fn result_of(&self, accumulator: u64) -> Result<u64, u32> {
        let (value, signed) = match accumulator {
            value if self.is_32_bit => (u64::from(value as u32), i64::from(value as i32)),
            value => (value, value as i64),
        };
        if (-MAX_ERRNO..0).contains(&signed) { Err(-signed as u32) } else { Ok(value) }
    }

    fn own_name(&self) -> &'static str {
        match self.number as usize {
            number if self.is_32_bit => x86::Sysno::new(number).map_or("", |it| it.name()),
            number => x86_64::Sysno::new(number).map_or("", |it| it.name()),
        }
    }
}

impl Vmi<'_> {
    /// At [`Hook::TakeSignals`](crate::Hook::TakeSignals), the result of the `call` that has just ended. The registers
    /// will not show it if a handler runs next, or if the call is made again. An interrupted one has failed with `EINTR`.
    pub fn result_before_signals(&self, call: SystemCall) -> Option<Result<u64, u32>> {
        let result = call.result_of(saved_registers(self.current_task()?)?.number("ax")?);
        Some(result.map_err(|error| if RESTARTS.contains(&error) { EINTR } else { error }))
    }

    /// The system call whose instruction has just completed. Where that led tells which instruction it was.
    pub fn system_call(&self) -> SystemCall {
        let get = |register| self.registers.get(register);
        let number = get(RAX) as u32;
        if get(PC) == get(LSTAR) {
            let arguments = [RDI, RSI, RDX, R10, R8, R9].map(get);
            return SystemCall { arguments, number, is_32_bit: false, equivalent: Some(number) };
        }
        let memory = self.current().and_then(|thread| self.address_space(&thread.process));
        let word = |address: u64| memory.and_then(|memory| word_32(memory, address)).unwrap_or(0);
        let mut arguments = [RBX, RCX, RDX, RSI, RDI, RBP].map(|register| get(register) & 0xffff_ffff);
        // The fast instructions use registers of their own, so the vDSO moves the arguments that were in them.
        if get(PC) == get(CSTAR) {
            (arguments[1], arguments[5]) = (arguments[5], word(get(RSP) & 0xffff_ffff));
        } else if get(PC) == get(SYSENTER_EIP) {
            arguments[5] = word(arguments[5]);
        }
        let in_memory = |address: u64| std::array::from_fn(|index| word(address + 4 * index as u64));
        let name = match x86::Sysno::new(number as usize).map_or("", |it| it.name()) {
            "socketcall" => {
                let name = SOCKET_CALLS.get((arguments[0] as usize).wrapping_sub(1)).unwrap_or(&"");
                arguments = in_memory(arguments[1]);
                name
            }
            "mmap" => {
                arguments = in_memory(arguments[0]);
                "mmap"
            }
            name => name,
        };
        SystemCall { arguments, number, is_32_bit: true, equivalent: equivalent(name).map(|it| it.id() as u32) }
    }
}

fn word_32(memory: AddressSpace, address: u64) -> Option<u64> {
    let mut bytes = [0; 4];
    memory.read(VirtAddr(address), &mut bytes).map(|()| u32::from_le_bytes(bytes).into())
}

/// The 64-bit call for a 32-bit one. Those that were widened later have the new width in their names.
fn equivalent(name: &str) -> Option<x86_64::Sysno> {
    let narrow = match name {
        "mmap2" => "mmap",
        "fstatat64" => "newfstatat",
        "_llseek" => "lseek",
        "_newselect" => "select",
        "ugetrlimit" => "getrlimit",
        _ => ["_time64", "_64", "64", "32"].into_iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name),
    };
    name.parse().or_else(|_| narrow.parse()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_32_bit_call_has_the_name_of_the_64_bit_one_that_does_the_same() {
        let names = ["write", "mmap2", "stat64", "getdents64", "getuid32", "futex_time64", "sendfile64", "vm86"];
        let expected = ["write", "mmap", "stat", "getdents64", "getuid", "futex", "sendfile", ""];
        assert_eq!(names.map(|name| equivalent(name).map_or("", |it| it.name())), expected);
    }
}
