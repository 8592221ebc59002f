//! Finds the kernel's buffers that users' data passes through. Most come from `kmalloc` or straight from the page
//! allocator, which keep no record of purpose, so they are reached from whatever holds them.

use rustc_hash::FxHashSet;

use super::known_buffers::KnownBuffers;
use crate::files::{PIPE, SOCKET, TYPE_BITS, open_files};
use crate::fpu::fpu_record;
use crate::guest::Vmi;
use crate::raw::{KernelSpace, Object, PAGE_SIZE};
use crate::stack::{KERNEL_STACK_SIZE, saved_registers};

const VIRTUAL_CONSOLES: u64 = 63;
const MAX_SPARE_PAGES: u64 = 2;
/// The flags of a key that is dead, revoked or invalidated.
const KEY_IS_GONE: u64 = 0b10_0011;

/// The detail of the owner of a key that the kernel keeps for its user.
pub const KEYRING: &str = "keyring";

pub fn find(guest: Vmi) -> KnownBuffers {
    let mut search =
        BufferSearch { space: guest.space, found: KnownBuffers::new(guest.space), seen: FxHashSet::default() };
    search.terminal_drivers();
    search.consoles();
    for stack in
        guest.space.symbols.address("irq_stack_backing_store").into_iter().flat_map(|it| guest.space.on_each_cpu(it))
    {
        search.found.buffer(Some(stack), guest.space.size_of("irq_stack"), "interrupt stack");
    }
    search.input_devices();
    search.keys();
    // The youngest holder of a file is the likeliest to be using it: its parents often just passed it on.
    for process in guest.processes().into_iter().rev() {
        let tasks = guest.tasks(&process);
        search.found.process = Some(process);
        tasks.for_each(|task| search.task(task));
    }
    search.found
}

struct BufferSearch<'a> {
    space: KernelSpace<'a>,
    found: KnownBuffers<'a>,
    seen: FxHashSet<u64>,
}

impl<'a> BufferSearch<'a> {
    fn is_new(&mut self, object: &Object) -> bool {
        self.seen.insert(object.address)
    }

    /// In a corrupt guest, a chain may be a circle, and any number of chains may lead into one.
    fn while_new(&mut self, chain: impl Iterator<Item = Object<'a>>) -> Vec<Object<'a>> {
        chain.take_while(|object| self.is_new(object)).collect()
    }

    fn points_to(&self, object: Object, pointer: &'static str, symbol: &str) -> bool {
        object.number(pointer).is_some_and(|value| self.space.symbols.address(symbol) == Some(value))
    }

    fn task(&mut self, task: Object<'a>) {
        self.found.structure(saved_registers(task), "saved registers");
        self.found.buffer(task.number("stack"), Some(KERNEL_STACK_SIZE), "kernel stack");
        let fpu = fpu_record(task);
        let vector_registers = fpu.and_then(|fpu| fpu.field("fpstate->regs").or_else(|| fpu.field("state")));
        let size = fpu.and_then(|fpu| fpu.number("fpstate->size")).or_else(|| vector_registers?.size());
        self.found.buffer(vector_registers.map(|area| area.address), size, "saved vector registers");
        self.found.in_pages(
            task.number("task_frag.page"),
            0,
            task.number("task_frag.size").unwrap_or(0),
            "socket buffer, sent",
        );
        self.found.structure(task.field("comm"), "process name");
        if task.follow("files").is_some_and(|table| self.is_new(&table)) {
            for file in open_files(task) {
                self.file(file);
            }
        }
    }

    fn file(&mut self, file: Object<'a>) -> Option<()> {
        let private = file.number("private_data")?;
        match file.number("f_inode->i_mode")? & TYPE_BITS {
            PIPE => self.pipe(file.follow("f_inode->i_pipe")?),
            SOCKET => self.socket(self.space.object("socket", private)?.follow("sk")?),
            _ if self.points_to(file, "f_op", "tty_fops") => {
                let terminal = self.space.object("tty_file_private", private)?.follow("tty")?;
                self.terminal(terminal);
                self.terminal(terminal.follow("link")?)
            }
            _ => None,
        }
    }

    fn pipe(&mut self, pipe: Object<'a>) -> Option<()> {
        self.is_new(&pipe).then_some(())?;
        for buffer in
            pipe.follow("bufs")?.run(pipe.number("ring_size")?).filter(|buffer| buffer.number("ops") != Some(0))
        {
            self.found.in_pages(buffer.number("page"), 0, PAGE_SIZE, "pipe buffer");
        }
        // One spare page became two in Linux 6.15, and a counted pool in 7.3.
        let spares = pipe.field("tmp_page").or_else(|| pipe.field("prealloc.pages"))?;
        let count = (spares.size()? / 8).min(pipe.number("prealloc.count").unwrap_or(MAX_SPARE_PAGES));
        for address in (0..count).map(|index| spares.address.wrapping_add(8 * index)) {
            self.found.in_pages(self.space.memory.word(address), 0, PAGE_SIZE, "pipe buffer, already read");
        }
        Some(())
    }

    fn socket(&mut self, socket: Object<'a>) -> Option<()> {
        self.is_new(&socket).then_some(())?;
        for (queue, detail) in
            [("sk_receive_queue", "socket buffer, received"), ("sk_write_queue", "socket buffer, to be sent")]
        {
            for packet in self.while_new(socket.field(queue)?.list("sk_buff", "next")) {
                self.packet(packet, detail);
            }
        }
        self.found.in_pages(socket.number("sk_frag.page"), 0, socket.number("sk_frag.size")?, "socket buffer");
        Some(())
    }

    fn packet(&mut self, packet: Object<'a>, detail: &str) -> Option<()> {
        let (head, end) = (packet.number("head")?, packet.number("end")?);
        self.found.buffer(Some(head), Some(end), detail);
        let shared = self.space.object("skb_shared_info", head.wrapping_add(end))?;
        for fragment in shared.field("frags")?.elements().take(shared.number("nr_frags")? as usize) {
            // The members were renamed in Linux 6.9.
            let either = |old, new| fragment.number(old).or_else(|| fragment.number(new));
            self.found.in_pages(
                either("bv_page", "netmem"),
                either("bv_offset", "offset")?,
                either("bv_len", "len")?,
                detail,
            );
        }
        Some(())
    }

    fn terminal_drivers(&mut self) -> Option<()> {
        for driver in self.space.global("list_head", "tty_drivers")?.list("tty_driver", "tty_drivers") {
            let count = driver.number("num")?;
            let all = |array| {
                driver.follow(array).into_iter().flat_map(move |first| first.run(count)).filter_map(Object::target)
            };
            for terminal in all("ttys") {
                self.terminal(terminal);
            }
            // A port keeps its buffers after its terminal is closed.
            for port in all("ports") {
                self.port(port, &driver.text("name")?);
            }
        }
        Some(())
    }

    fn terminal(&mut self, terminal: Object<'a>) -> Option<()> {
        self.is_new(&terminal).then_some(())?;
        let name = terminal.text("name")?;
        self.found.structure(Some(terminal), &format!("terminal {name}"));
        self.found.buffer(
            terminal.number("write_buf"),
            terminal.number("write_cnt"),
            &format!("output buffer of terminal {name}"),
        );
        if self.points_to(terminal, "ldisc->ops", "n_tty_ops") {
            let state = self.space.object("n_tty_data", terminal.number("disc_data")?);
            self.found.structure(state, &format!("line discipline of terminal {name}"));
        }
        let serial = self
            .space
            .object("uart_state", terminal.number("driver_data")?)
            .filter(|_| self.points_to(terminal, "ops", "uart_ops"));
        let pending = serial.and_then(|state| state.number("xmit.buf")).or_else(|| terminal.number("port->xmit_buf"));
        self.found.buffer(pending, Some(PAGE_SIZE), &format!("transmit buffer of terminal {name}"));
        self.port(terminal.follow("port")?, &name)
    }

    fn port(&mut self, port: Object<'a>, name: &str) -> Option<()> {
        self.is_new(&port).then_some(())?;
        let queued = std::iter::successors(port.follow("buf.head"), |buffer| buffer.follow("next"));
        for buffer in
            [self.while_new(queued), self.while_new(port.field("buf.free")?.list("tty_buffer", "free"))].concat()
        {
            // Each character has a byte of flags.
            let size = buffer.number("size").map(|size| size.saturating_mul(2));
            self.found.buffer(Some(buffer.field("data")?.address), size, &format!("input buffer of terminal {name}"));
        }
        Some(())
    }

    fn consoles(&mut self) -> Option<()> {
        for console in self.space.global("vc", "vc_cons")?.run(VIRTUAL_CONSOLES).filter_map(|slot| slot.follow("d")) {
            self.found.structure(Some(console), "virtual console");
            self.found.buffer(
                console.number("vc_screenbuf"),
                console.number("vc_screenbuf_size"),
                "screen of a virtual console",
            );
        }
        Some(())
    }

    fn keys(&mut self) -> Option<()> {
        let mut nodes = Vec::from_iter(self.space.global("rb_root", "key_serial_tree")?.follow("rb_node"));
        while let Some(node) = nodes.pop() {
            if self.is_new(&node) {
                nodes.extend(["rb_left", "rb_right"].into_iter().filter_map(|child| node.follow(child)));
                self.key(self.space.container("key", "serial_node", node.address)?);
            }
        }
        Some(())
    }

    fn key(&mut self, key: Object<'a>) -> Option<()> {
        (key.number("flags")? & KEY_IS_GONE == 0 && key.number("usage")? != 0).then_some(())?;
        let payload = key.number("payload.rcu_data0")?;
        let (start, length) = match key.text("type->name")?.as_str() {
            "keyring" => return None,
            "user" | "logon" => {
                let payload = self.space.object("user_key_payload", payload)?;
                (payload.field("data")?.address, payload.number("datalen"))
            }
            _ => (payload, key.number("datalen")),
        };
        self.found.buffer(Some(start), length, KEYRING);
        Some(())
    }

    fn input_devices(&mut self) -> Option<()> {
        for device in self.space.global("list_head", "input_dev_list")?.list("input_dev", "node") {
            self.found.structure(Some(device), "input device");
            let size = device.number("max_vals")?.checked_mul(self.space.size_of("input_value")?);
            self.found.buffer(device.number("vals"), size, "events of an input device");
            if self.points_to(device, "event", "atkbd_event") {
                self.found.structure(self.space.object("atkbd", device.number("dev.driver_data")?), "keyboard driver");
            }
        }
        Some(())
    }
}
