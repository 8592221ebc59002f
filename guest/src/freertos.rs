//! What FreeRTOS's symbols tell about a mote's tasks.

use crate::abi::{Cpu, Isa};
use crate::tracker::Module;

/// How the names of the kernel's functions begin, after the letters for their result's type.
const KERNEL_PREFIXES: [&str; 7] = ["Task", "Queue", "List", "Port", "Timer", "EventGroup", "StreamBuffer"];

/// A call on a queue, a semaphore or a mutex. That is its first argument, and it returns 0 if it fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueCall {
    /// Of a semaphore or a mutex.
    Take,
    Receive,
    /// Also the sending of an item.
    Give,
    Peek,
}

pub struct FreeRtos {
    /// The variables `pxCurrentTCB` and `uxSchedulerSuspended`.
    current: u64,
    suspended: Option<u64>,
    queue_calls: Vec<(u64, QueueCall)>,
}

impl FreeRtos {
    /// `None` for other firmware.
    pub fn find(module: &Module) -> Option<Self> {
        let symbols = module.symbols()?;
        let variable = |name| symbols.address(name).map(|address| Isa::Avr.dereference(address));
        let calls = [
            ("xQueueSemaphoreTake", QueueCall::Take),
            ("xQueueGenericReceive", QueueCall::Take),
            ("xQueueReceive", QueueCall::Receive),
            ("xQueueReceiveFromISR", QueueCall::Receive),
            ("xQueuePeek", QueueCall::Peek),
            ("xQueueGenericSend", QueueCall::Give),
            ("xQueueGenericSendFromISR", QueueCall::Give),
            ("xQueueGiveFromISR", QueueCall::Give),
        ];
        Some(Self {
            current: variable("pxCurrentTCB")?,
            suspended: variable("uxSchedulerSuspended"),
            queue_calls: calls.into_iter().filter_map(|(name, call)| Some((symbols.address(name)?, call))).collect(),
        })
    }

    pub fn is_kernel_function(name: &str) -> bool {
        let unprefixed = name.trim_start_matches(|letter: char| letter.is_ascii_lowercase());
        let is_typed =
            ["v", "x", "ux", "pv", "px", "pc", "ul", "uc", "e"].contains(&&name[..name.len() - unprefixed.len()]);
        is_typed && KERNEL_PREFIXES.iter().any(|prefix| unprefixed.starts_with(prefix))
    }

    /// Whether `vTaskSuspendAll` holds other tasks off.
    pub fn is_suspended(&self, cpu: Cpu) -> bool {
        self.suspended.and_then(|variable| cpu.read(variable, 1)).is_some_and(|depth| depth != 0)
    }

    pub fn queue_call_at(&self, entry: u64) -> Option<QueueCall> {
        self.queue_calls.iter().find(|(address, _)| *address == entry).map(|(_, call)| *call)
    }

    /// The lowest address of the running task's stack.
    pub(crate) fn stack_limit(&self, cpu: Cpu) -> Option<u64> {
        let block = cpu.read(self.current, 2)?;
        let field = |offset: u64| cpu.read(Isa::Avr.dereference(block + offset), 2);
        // After the saved stack pointer come two list items, a priority and `pxStack`. An item holds a tick count of
        // either width and four pointers, of which the third leads back to the block.
        let tick = [2, 4].into_iter().find(|tick| field(2 + tick + 4) == Some(block))?;
        field(2 + 2 * (tick + 8) + 1).map(|stack| Isa::Avr.dereference(stack))
    }
}
