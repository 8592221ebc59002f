//! A CPU whose instructions are random IR: each four bytes of code seed one.

use sysemu_core::*;
use sysemu_ir::Width::*;
use sysemu_ir::*;

pub const CODE_BYTES: u64 = 0x2000;
pub const MEMORY_BYTES: usize = 0x8000;
const DATA: u64 = 0x2000;
const PC: Reg = Reg::new(0x200, W64);
/// Changes seldom, so that accesses of different instructions share lookups.
pub const POINTER: Reg = Reg::new(0x208, W64);
const FLOAT_STATUS: Reg = Reg::new(0x210, W8);
const ROOT: Reg = Reg::new(0x280, W64);
const LINK: Reg = Reg::new(0x288, W64);
const DEVICE_PAGE: usize = 1 << 24;
const SCALAR_WIDTHS: [Width; 4] = [W8, W16, W32, W64];

pub struct Rng(pub u64);

impl Rng {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.next() % bound
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }

    fn number(&mut self) -> u64 {
        let (any, edge) = (self.next(), self.pick(&SCALAR_WIDTHS).mask());
        self.pick(&[0, 1, any, any, any & 63, any & edge, edge, edge >> 1, (edge >> 1) + 1, !(any & 0xff)])
    }
}

fn scalar_registers() -> Vec<Reg> {
    let widths = [W64, W64, W64, W64, W64, W32, W16, W8, W64, W64, W32, W16, W16, W8];
    widths.into_iter().enumerate().map(|(index, width)| Reg::new(index * 8, width)).collect()
}

fn vector_registers() -> Vec<Reg> {
    (0..4).map(|index| Reg::new(0x100 + index * 16, W128)).collect()
}

static SCRAMBLE: Function = Function {
    name: "scramble",
    eval: |&[a, b, c, d]| (a.rotate_left(7) ^ b.wrapping_mul(3) ^ c.wrapping_add(d), (a >> 60 ^ d) as u64),
    result: W128,
    tags: TagRule::Mix,
};
static SCRAMBLE_SHORT: Function = Function { result: W16, ..SCRAMBLE };

static SWAP: Helper = Helper {
    name: "swap",
    run: |context, [address, b, c, _]| {
        let (loaded, [first, second]) = (context.load(VirtAddr(address), W64)?, [0, 64].map(|at| Reg::new(at, W64)));
        let old = context.registers().get_tagged(first);
        context.registers_mut().set_tagged(first, loaded);
        context.registers_mut().set_tagged(second, old);
        let raised = context.registers().get(FLOAT_STATUS);
        context.registers_mut().set(FLOAT_STATUS, 0);
        Ok(b ^ c ^ old.low() ^ raised)
    },
    tags: HelperTags::Moves,
    uses_floats: true,
};

fn root(registers: &Registers) -> PhysAddr {
    PhysAddr::of_page(registers.get(ROOT) as usize)
}

static SWITCH: Helper = Helper {
    name: "switch",
    run: |context, [page, ..]| {
        let old = root(context.registers());
        context.registers_mut().set(ROOT, page);
        context.state.switch_page_tables(old, root(context.registers()));
        Ok(0)
    },
    tags: HelperTags::Moves,
    uses_floats: false,
};

pub struct RandomCpu {
    layout: Layout,
    has_stack: bool,
    /// Whether many instructions are calls, and returns that go where the last of those was made.
    has_calls: bool,
    has_idioms: bool,
    is_straight: bool,
}

impl RandomCpu {
    pub fn new(seed: u64) -> Self {
        let (one_tick_each, runs_long) = (seed.is_multiple_of(2), !seed.is_multiple_of(5));
        let all = scalar_registers().into_iter().chain(vector_registers()).chain([PC, POINTER, FLOAT_STATUS]);
        let registers = all.map(|reg| NamedRegister::new(reg.to_string(), reg)).collect();
        let (stack_pointer, mut hot) = (POINTER, scalar_registers());
        hot.splice(..0, one_tick_each.then_some(POINTER));
        let layout = Layout {
            pc: PC,
            stack_pointer,
            flags: None,
            general_bytes: 0x100,
            arguments: vec![],
            results: vec![],
            hot,
            registers,
            lookahead: 0,
            one_tick_each,
            runs_long,
            data_page: (seed % 7 < 3).then_some(VirtAddr(DATA)),
        };
        let (has_idioms, is_straight) = (seed % 3 != 1, seed % 11 == 2);
        Self { layout, has_stack: seed % 8 != 4, has_calls: seed % 6 == 3, has_idioms, is_straight }
    }
}

impl Addressing for RandomCpu {
    /// Two levels of tables in ordinary memory, where stores reach them. Every page can be code, data or a table.
    fn walk(
        &self,
        registers: &Registers,
        memory: &Memory,
        address: VirtAddr,
        access: Access,
        _: Privilege,
    ) -> Result<Walk, Fault> {
        let fault = Fault { vector: 1, code: access as u32, address: address.0 };
        let (mut walk, mut page) = (Walk::default(), root(registers).page_number());
        for (span_bits, index) in [(14, address.0 >> 14), (12, address.0 >> 12 & 3)] {
            let entry = Some(PhysAddr::of_page(page) + index * 8).filter(|_| index < 4).ok_or(fault)?;
            let mark = if access == Access::Write && span_bits == 12 { 0x60 } else { 0x20 };
            walk.entries.push(TableEntry { address: entry, bytes: 8, span_bits, mark });
            page = match (memory.read_number(entry, 8).ok_or(fault)? & !0x60) % 31 {
                0 if access != Access::Fetch && span_bits == 12 => DEVICE_PAGE,
                1 if access != Access::Fetch => return Err(fault),
                number => number as usize % (MEMORY_BYTES / PAGE_BYTES),
            };
        }
        Ok(Walk { physical: PhysAddr::of_page(page) + address.page_offset() as u64, ..walk })
    }
}

impl Architecture for RandomCpu {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn mode(&self, _: &Registers) -> Mode {
        Mode { privilege: Privilege::User, bits: 0 }
    }

    fn lift(&self, b: &mut Builder, _: Mode, pc: u64, code: &[u8]) -> Result<Lifted, LiftError> {
        let seed = u32::from_le_bytes(*code.first_chunk().ok_or(LiftError::Truncated)?);
        if self.has_calls && seed % 5 < 2 {
            let (kind, target) = if seed % 5 == 0 {
                let after = b.constant(pc + 4);
                b.put(LINK, after);
                (Kind::Call, b.constant((pc + u64::from(seed >> 29) * 4 + 8) % CODE_BYTES))
            } else {
                (Kind::Return, b.get(LINK))
            };
            return Ok(Lifted { length: 4, ticks: 1, kind, next: Next::Jump(target) });
        }
        let (rng, has_idioms, is_straight) = (Rng(seed.into()), self.has_idioms, self.is_straight);
        let mut maker = ProgramGenerator { b, rng, has_idioms, is_straight, scalars: vec![], vectors: vec![] };
        let next = maker.instruction(pc, self.has_stack);
        let ticks = if self.layout.one_tick_each { 1 } else { 1 + maker.rng.below(3) as u16 };
        let kinds =
            if let Next::Jump(_) = next { &[Kind::Plain, Kind::Call, Kind::Return][..] } else { &[Kind::Plain] };
        Ok(Lifted { length: 4, ticks, kind: maker.rng.pick(kinds), next })
    }

    fn poll(&self, _: &mut Context<'_>) -> Result<Poll, Halt> {
        Ok(Poll::Run)
    }

    fn enter_exception(&self, context: &mut Context<'_>, fault: Fault) -> Result<u16, Halt> {
        let pc = context.registers().get(PC);
        context.registers_mut().set(PC, (pc + 4 + u64::from(fault.vector) * 4) % CODE_BYTES);
        Ok(1)
    }
}

struct ProgramGenerator<'a> {
    b: &'a mut Builder,
    rng: Rng,
    /// Whether it often makes the shapes that the JIT looks for: tests of bits, aligned offsets, jumps with few targets.
    has_idioms: bool,
    /// Whether nearly all instructions only compute, as in a hash. Blocks are then long, and short of registers.
    is_straight: bool,
    scalars: Vec<Value>,
    vectors: Vec<Value>,
}

impl ProgramGenerator<'_> {
    fn instruction(&mut self, pc: u64, has_stack: bool) -> Next {
        if self.is_straight && self.rng.below(50) != 0 {
            return self.mix(pc);
        }
        if self.rng.below(60) == 0 {
            let page = self.b.constant(self.rng.below(3));
            self.b.call(&SWITCH, &[page]);
            return Next::PollIf(Value::ONE);
        }
        if has_stack && self.rng.below(5) == 0 {
            self.push_or_pop();
            return Next::Continue;
        }
        let longest = self.rng.pick(&[2, 3, 6, 24]);
        (0..=self.rng.below(longest)).for_each(|_| self.compute());
        if self.rng.below(5) == 0 {
            let (width, address) = (self.rng.pick(&[W8, W16, W32, W64, W128]), self.address());
            let value = if width == W128 { self.vector() } else { self.scalar() };
            self.b.store(width, address, value);
        } else if self.rng.below(30) == 0 {
            let args = [self.address(), self.scalar(), self.scalar()];
            self.scalars.push(self.b.call(&SWAP, &args));
        }
        let near = (pc + CODE_BYTES + self.rng.below(24) * 4 - 32) % CODE_BYTES;
        let next = match self.rng.below(24) {
            0..4 => Next::Branch { condition: self.condition(), target: near, extra_ticks: 0 },
            4 => Next::Jump(self.b.constant(near)),
            5 => Next::PollIf(self.condition()),
            6 => {
                let offset = self.scalar();
                let mask = if self.is_idiom() { 0x1000 } else { 0x101e };
                let offset = self.b.and_imm(W32, offset, mask);
                Next::Jump(self.b.xor_imm(W64, offset, near))
            }
            _ => Next::Continue,
        };
        for _ in 0..=self.rng.below(3) {
            let (reg, value) = match self.rng.below(4) {
                0 => (self.rng.pick(&vector_registers()), self.vector()),
                _ => (self.rng.pick(&scalar_registers()), self.scalar()),
            };
            self.b.put(reg, value);
        }
        if self.rng.below(8) == 0 {
            let address = self.address();
            self.b.put(POINTER, address);
        }
        next
    }

    fn mix(&mut self, pc: u64) -> Next {
        let (a, b) = (self.scalar(), self.scalar());
        let value = self.b.binary(self.rng.pick(&[BinaryOp::Add, BinaryOp::Xor, BinaryOp::RotateRight]), W64, a, b);
        self.b.put(self.rng.pick(&scalar_registers()), value);
        match self.rng.below(100) {
            0 => Next::Branch { condition: self.condition(), target: pc & !0xff, extra_ticks: 0 },
            1 => Next::Jump(self.b.get(LINK)),
            2..20 => {
                let target = self.b.and_imm(W32, value, CODE_BYTES - 4);
                self.b.put(LINK, target);
                Next::Continue
            }
            _ => Next::Continue,
        }
    }

    fn is_idiom(&mut self) -> bool {
        self.has_idioms && self.rng.below(2) == 0
    }

    fn push_or_pop(&mut self) {
        let (top, step) = (self.b.get(POINTER), self.rng.pick(&[-8i64, -8, 8, 8, -24, 24]));
        let (moved, value) = (self.b.add_imm(W64, top, step as u64), self.scalar());
        if step < 0 {
            self.b.store(W64, moved, value);
        } else {
            let popped = self.b.load(W64, top);
            self.b.put(self.rng.pick(&scalar_registers()), popped);
        }
        self.b.put(POINTER, moved);
    }

    fn compute(&mut self) {
        let (width, a, b) = (self.rng.pick(&SCALAR_WIDTHS), self.scalar(), self.scalar());
        let value = match self.rng.below(24) {
            0..5 => self.b.binary(self.rng.pick(&BinaryOp::ALL), width, a, b),
            5 if self.is_idiom() => {
                let (inverted, mask) = (self.rng.pick(&[width, W32, W64]), self.rng.pick(&[!0, !0, W32.mask(), !1]));
                let inverse = self.b.xor_imm(inverted, a, mask);
                let (a, b) = self.rng.pick(&[(inverse, b), (b, inverse)]);
                self.b.and(width, a, b)
            }
            5 => self.b.unary(self.rng.pick(&UnaryOp::ALL), width, a),
            6 if self.is_idiom() => self.join_bytes(a, b),
            6 => self.b.insert(width, self.rng.below(9 - width.bytes() as u64) as u8, a, b),
            7..10 => {
                let (op, kind) = self.rng.pick(&[(BinaryOp::Add, FlagsOp::Add), (BinaryOp::Sub, FlagsOp::Sub)]);
                self.scalars.push(self.b.binary(op, width, a, b));
                let carry = if self.rng.below(4) == 0 { self.scalar() } else { Value::ZERO };
                self.b.flags_with_carry(kind, width, a, b, carry)
            }
            10 => self.condition(),
            11 => {
                let (condition, vectors) = (self.condition(), (self.vector(), self.vector()));
                let (then, otherwise) = self.rng.pick(&[(a, b), vectors]);
                self.b.select(condition, then, otherwise)
            }
            12 => {
                let scaled = self.b.shl_imm(self.rng.pick(&[W32, W64]), b, self.rng.below(5));
                self.b.add(width, a, scaled)
            }
            13..16 => {
                let (address, space) = (self.address(), self.rng.pick(&[Space::Memory, Space::MemoryForUpdate]));
                self.b.load_from(space, self.rng.pick(&[width, width, W128]), address)
            }
            16 if self.rng.below(4) == 0 => {
                let first = self.condition();
                let condition = if self.is_idiom() { self.b.select(first, a, Value::ZERO) } else { first };
                return self.b.fault_if(condition, 2);
            }
            16 => self.b.now(),
            _ => self.compute_vector(width, a, b),
        };
        if self.b.block().is_vector(value) { self.vectors.push(value) } else { self.scalars.push(value) }
    }

    /// A word from two bytes, which may be those of one value.
    fn join_bytes(&mut self, a: Value, b: Value) -> Value {
        let word = self.b.zero_extend(self.rng.pick(&[W16, W16, W32]), a);
        let (low, high) = (self.b.zero_extend(self.rng.pick(&[W8, W8, W16]), word), self.b.zero_extend(W8, b));
        let rest = self.b.shr_imm(self.rng.pick(&[W8, W32]), word, self.rng.pick(&[8, 8, 7]));
        self.scalars.push(self.b.mul(self.rng.pick(&[W8, W16]), low, high));
        self.b.insert(W8, self.rng.pick(&[1, 1, 2]), low, self.rng.pick(&[high, rest]))
    }

    fn compute_vector(&mut self, lane: Width, a: Value, b: Value) -> Value {
        let (x, y, index) = (self.vector(), self.vector(), self.rng.below(16 / lane.bytes() as u64) as u8);
        match self.rng.below(16) {
            0..4 => {
                let op = self.rng.pick(&VectorOp::ALL);
                self.b.vector(op, self.rng.pick(op.lanes()), x, y)
            }
            4 => {
                let op = self.rng.pick(&Shift::ALL);
                self.b.vector_shift(op, self.rng.pick(op.lanes()), x, a)
            }
            5 => {
                let random = [(); 16].map(|()| self.rng.below(36) as u8).map(|at| if at < 32 { at } else { ZERO_BYTE });
                let (size, start) = (lane.bytes(), self.rng.pick(&[0, 8]));
                let woven =
                    std::array::from_fn(|at| (at / size % 2 * 16 + start + at / size / 2 * size + at % size) as u8);
                let bits = self.rng.next() as usize;
                let blended = std::array::from_fn(|at| (at + (bits >> (at / size) & 1) * 16) as u8);
                let shuffled = std::array::from_fn(|at| (at / 8 * 16 + (bits >> (at / 4 * 2) & 3) * 4 + at % 4) as u8);
                let aligned = std::array::from_fn(|at| ((bits % 32 + at) % 32) as u8);
                self.b.permute(x, y, self.rng.pick(&[random, woven, blended, shuffled, aligned]))
            }
            6 => self.b.pair(a, b),
            7 => self.b.extract_lane(lane, index, x),
            8 => self.b.insert_lane(lane, index, x, a),
            9 => self.b.sign_mask(self.rng.pick(&[W8, W32, W64]), x),
            10 => self.b.any_bit(x),
            11..14 => {
                let (kind, z) = (self.rng.pick(&FloatKind::ALL), self.vector());
                let op = self.rng.pick(&FloatOp::all().filter(|op| op.kind == kind).collect::<Vec<_>>());
                self.b.float(op, [x, if op.takes_scalar() { a } else { y }, z], FLOAT_STATUS)
            }
            14 => self.standard_function(x, y, a, b),
            _ => {
                let (result, status) =
                    self.b.apply_with_status(self.rng.pick(&[&SCRAMBLE, &SCRAMBLE_SHORT]), &[x, a, y, b]);
                self.scalars.push(status);
                result
            }
        }
    }

    fn standard_function(&mut self, x: Value, y: Value, a: Value, b: Value) -> Value {
        use standard::*;
        let (imm, length, z) =
            (self.b.constant(self.rng.below(256)), self.b.constant(1 << self.rng.below(4)), self.vector());
        let (function, args) = self.rng.pick(&[
            (&AES_ENCRYPT, [x, y, imm]),
            (&AES_KEY_ASSIST, [x, imm, imm]),
            (&CARRYLESS_PRODUCT, [x, y, imm]),
            (&SHA1_ROUNDS, [x, y, imm]),
            (&SHA256_ROUNDS, [x, y, z]),
            (&DEPOSIT, [a, b, imm]),
            (&CRC32C, [a, b, length]),
            (&TEXT_INDEX, [x, y, imm]),
            (&TEXT_MASK, [x, y, imm]),
        ]);
        let (result, status) = self.b.apply_with_status(function, &args);
        self.scalars.extend((self.rng.below(3) == 0).then_some(status));
        result
    }

    fn scalar(&mut self) -> Value {
        match self.rng.below(6) {
            0 => self.b.constant(self.rng.number()),
            1..3 if !self.scalars.is_empty() => self.scalars[self.scalars.len() - 1],
            3 if !self.scalars.is_empty() => self.rng.pick(&self.scalars),
            _ => self.b.get(self.rng.pick(&scalar_registers())),
        }
    }

    fn vector(&mut self) -> Value {
        match self.rng.below(6) {
            0 => self.b.literal(u128::from(self.rng.number()) << 64 | u128::from(self.rng.number())),
            1..4 if !self.vectors.is_empty() => self.rng.pick(&self.vectors),
            _ => self.b.get(self.rng.pick(&vector_registers())),
        }
    }

    fn condition(&mut self) -> Value {
        let (flags, vector) = (self.scalar(), self.vector());
        match self.rng.below(8) {
            0 => flags,
            1 => self.b.any_bit(vector),
            2..6 if self.is_idiom() => {
                let (width, mask) = (self.rng.pick(&SCALAR_WIDTHS), self.scalar());
                let bits = self.b.and(width, flags, mask);
                let flags = self.b.flags(FlagsOp::Sub, self.rng.pick(&[width, width, W8]), bits, Value::ZERO);
                self.scalars.push(flags);
                let holds = self.b.test(self.rng.pick(&Cond::ALL), flags);
                self.rng.pick(&[holds, holds, bits])
            }
            _ => self.b.test(self.rng.pick(&Cond::ALL), flags),
        }
    }

    /// Often near one another or the start of a page, where table entries are.
    fn address(&mut self) -> Value {
        let base = match self.rng.below(4) {
            0 => return self.b.constant(DATA + self.rng.pick(&[0, 0xfe0, 0x1fe0, 0x2800]) + self.rng.below(64)),
            1 | 2 => {
                let pointer = self.b.get(POINTER);
                let (offset, mask) = (self.rng.below(96).wrapping_sub(48), if self.is_idiom() { !7 } else { !0 });
                return self.b.add_imm(W64, pointer, offset & mask);
            }
            _ => self.scalar(),
        };
        let base = self.b.and_imm(W64, base, if self.rng.below(20) == 0 { 0x7fff } else { 0x1fff });
        self.b.add_imm(W64, base, DATA + self.rng.below(48))
    }
}
