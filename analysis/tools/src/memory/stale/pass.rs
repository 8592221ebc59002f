//! The IR pass that moves keys with pointers, and abandons an access whose key is not that of its memory.

use sysemu_core::{Form, Helper, HelperTags, Pass, Privilege, Subject};
use sysemu_ir::Width::{W8, W32, W64};
use sysemu_ir::{Address, BinaryOp, Builder, Kind, Op, Reg, Space, UnaryOp, Value, VectorOp, Width};
use sysemu_x86::registers::RDI;

use super::colours;
use super::key::{COLOUR_BITS, KEY_BITS};
use crate::copier::{Base, Copier, hides_accesses};
use crate::memory::{returns, string_instructions};

/// Aligning a pointer, or keeping flags in it, changes no higher bits than these.
const ALIGNMENT_BITS: u64 = 0xffff;

/// Tells the probe an address and its key, in an instruction that runs alone.
pub(super) static KEYED_ACCESS: Helper =
    Helper { name: "keyed_access", run: |_, _| Ok(0), tags: HelperTags::Clean { writes: &[] }, uses_floats: false };

/// The allocator runs in the alternate form. It is not checked, and the kernel only moves keys.
pub(super) struct KeyPass;

impl Pass for KeyPass {
    fn rewrite(&self, subject: Subject<'_>, ir: &mut Builder, values: &mut Vec<Value>) {
        if subject.form == Form::Alternate && subject.lifted.kind == Kind::Return {
            returns::emit_guard(subject, ir);
        }
        // Nothing may come between a function and its status, and so no first use of this.
        ir.literal(0);
        let is_checked = subject.privilege == Privilege::User && subject.form != Form::Alternate;
        let mut rewriter = Rewriter { out: Copier::new(subject, ir, values), is_checked, compared: None };
        for &op in &subject.ir.ops {
            let (value, tags) = rewriter.copy(op);
            rewriter.out.push(value, tags);
        }
        rewriter.out.finish();
    }

    fn makes_tags(&self) -> bool {
        true
    }

    /// A program's registers hold pointers all the time.
    fn has_untagged_form(&self, privilege: Privilege) -> bool {
        privilege == Privilege::Supervisor
    }
}

struct Rewriter<'a> {
    out: Copier<'a>,
    is_checked: bool,
    /// The base of the last access that was compared. Its other parts may lie past the block, as half a vector does.
    compared: Option<Value>,
}

impl Rewriter<'_> {
    fn copy(&mut self, op: Op) -> (Value, Option<Value>) {
        let (copy, is_alone) = (self.out.translated(op), self.out.subject.form == Form::Alone);
        match (op, copy) {
            (Op::Get(register), _) if self.out.is_untagged(register) => (self.out.append(copy), None),
            (Op::Get(register), _) => {
                (self.out.append(copy), self.has_key(register).then(|| self.out.ir.get(register.tags())))
            }
            (Op::Put(register, value), Op::Put(_, copied)) if self.out.is_untagged(register) => {
                let tags = self.out.tags(value);
                self.step_if_any(tags);
                self.out.puts.push((register, copied));
                (Value::ZERO, None)
            }
            (Op::Put(register, value), Op::Put(_, copied)) => {
                let tags = self.has_key(register).then(|| (register.tags(), self.out.tags(value)));
                self.out.puts.extend([(register, copied)].into_iter().chain(tags));
                (Value::ZERO, None)
            }
            (Op::Load { .. }, _) if let Some(load) = self.out.untagged_load(copy) => (self.out.append(load), None),
            // By the time of an update's `Put`, its store has been made.
            (Op::Load { .. }, _) if self.out.subject.form == Form::Untagged => {
                let value = self.out.append(copy);
                let tags = self.out.ir.loaded_tags(value);
                self.step_if_any(tags);
                (value, None)
            }
            _ if hides_accesses(self.out.subject.ir, op)
                && string_instructions::may_tag_registers(self.out.subject) =>
            {
                self.out.ir.step_if(Value::ONE);
                (self.out.append(copy), None)
            }
            (Op::Load { address, .. }, Op::Load { space, address: copied, .. }) => {
                let key = self.key_of(address, space);
                let value = self.out.append(copy);
                let tags = self.out.ir.loaded_tags(value);
                key.into_iter().for_each(|key| self.compare(key, copied));
                (value, Some(self.masked(tags, KEY_BITS)))
            }
            (Op::Store { address, value, .. }, Op::Store { width, space, address: copied, value: stored, .. }) => {
                let mut tags = self.out.tags(value);
                if let Some(key) = self.key_of(address, space) {
                    let old = self.out.append(Op::Load { width, space: Space::MemoryForUpdate, address: copied });
                    let old = self.out.ir.loaded_tags(old);
                    self.compare(key, copied);
                    let colours = self.masked(old, COLOUR_BITS);
                    tags = self.out.ir.vector(VectorOp::Or, W8, tags, colours);
                }
                let tags = Some(tags).filter(|&tags| self.out.ir.maybe_set(tags) != 0);
                (self.out.append(Op::Store { width, space, address: copied, value: stored, tags }), None)
            }
            _ if self.is_checked
                && !is_alone
                && hides_accesses(self.out.subject.ir, op)
                && let Some(form) = string_instructions::form_of(self.out.subject, self.out.ir) =>
            {
                let (start, key) = (self.out.ir.get(RDI), self.out.ir.get(RDI.tags()));
                let key = self.out.ir.extract_lane(W64, 0, key);
                let has_keys = self.out.ir.call(&colours::GUARD, &form);
                let result = self.out.append(copy);
                self.out.ir.call(&colours::REPAINT, &[has_keys, start, key]);
                (result, None)
            }
            _ if self.is_checked && hides_accesses(self.out.subject.ir, op) => {
                // A string instruction takes its pointers in the registers of the first two arguments.
                for &register in self.out.subject.layout.arguments.iter().take(2) {
                    let (address, key) = (self.out.ir.get(register), self.out.ir.get(register.tags()));
                    if is_alone {
                        self.show(address, key);
                    } else {
                        self.step_if_any(key);
                    }
                }
                (self.out.append(copy), None)
            }
            _ => {
                let is_user = self.out.subject.privilege == Privilege::User;
                let tags = self.out.moved_tags(op).or_else(|| is_user.then(|| self.computed(op)).flatten());
                (self.out.append(copy), tags)
            }
        }
    }

    fn computed(&mut self, op: Op) -> Option<Value> {
        let (how, width, a, b) = match op {
            Op::Vector { op: how @ (VectorOp::Add | VectorOp::Sub), lane: W32 | W64, a, b } => (how, Width::W128, a, b),
            Op::Binary { op, width: width @ (W32 | W64), a, b } => match (op, self.out.subject.ir.constant(b)) {
                (BinaryOp::Add, _) => (VectorOp::Add, width, a, b),
                (BinaryOp::Sub, _) => (VectorOp::Sub, width, a, b),
                // `not` is one less than `neg`.
                (BinaryOp::Xor, Some(bits)) if bits == width.mask() => (VectorOp::Sub, width, b, a),
                (BinaryOp::Or | BinaryOp::Xor, Some(..=ALIGNMENT_BITS)) => (VectorOp::Add, width, a, b),
                (BinaryOp::And, Some(kept)) if kept | ALIGNMENT_BITS == width.mask() => (VectorOp::Add, width, a, b),
                // A difference of pointers is counted in elements, and then in bytes again. Were its key dropped, adding
                // it to a pointer into one block would leave that block's key on a pointer into another.
                (BinaryOp::Sar | BinaryOp::Shl | BinaryOp::Mul, Some(_)) => (VectorOp::Add, width, a, b),
                _ => return None,
            },
            Op::Unary { op: UnaryOp::SignExtend, width: W32, a } => (VectorOp::Add, W32, a, Value::ZERO),
            _ => return None,
        };
        let (a, b) = (self.out.tags(a), self.out.tags(b));
        // A digit's carry falls off the top of its tag.
        let sum = self.out.ir.vector(how, W8, a, b);
        Some(self.out.ir.keep_low(width, sum))
    }

    /// That of an access which a block must check. One that runs alone is shown instead.
    fn key_of(&mut self, address: Address, space: Space) -> Option<Value> {
        let (key, may_be_heap) =
            (self.out.tags(address.base), space != Space::Port && self.out.base_of(address) == Base::Other);
        if !self.is_checked || !may_be_heap || self.out.ir.maybe_set(key) == 0 {
            return None;
        } else if self.out.subject.form != Form::Alone {
            return Some(key);
        }
        let address = self.out.address(address);
        self.show(address, key);
        None
    }

    fn show(&mut self, address: Value, key: Value) {
        let key = self.out.ir.extract_lane(W64, 0, key);
        self.out.ir.call(&KEYED_ACCESS, &[address, key]);
    }

    /// It follows an access to `address`, and shares the look-up of that.
    fn compare(&mut self, key: Value, address: Address) {
        if self.compared.replace(address.base) != Some(address.base) {
            self.out.append(Op::CheckKey { address, key });
        }
    }

    fn step_if_any(&mut self, tags: Value) {
        let is_tagged = self.out.ir.any_bit(tags);
        self.out.ir.step_if(is_tagged);
    }

    fn masked(&mut self, tags: Value, bits: u8) -> Value {
        self.out.masked(tags, u128::from_le_bytes([bits; 16]))
    }

    fn has_key(&self, register: Reg) -> bool {
        let layout = self.out.subject.layout;
        register.width >= W32 && register != layout.stack_pointer && Some(register) != layout.flags
    }
}
