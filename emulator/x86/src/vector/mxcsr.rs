//! MXCSR: the modes of floating-point operations, their sticky flags, and #XM.

use sysemu_core::{Context, Helper, HelperTags, Trap};
use sysemu_float::{Env, Exceptions, Rounding};
use sysemu_ir::Width::{W32, W64};
use sysemu_ir::{FloatOp, Function, Next, TagRule, Value};

use super::operands::Operands;
use crate::bits::cr4;
use crate::exception::Exception;
use crate::fpu_registers::{EXCEPTIONS, MXCSR, mxcsr};
use crate::mode::Mode;
use crate::registers::CR4;

/// One lane of an operation. The last argument holds the operation, and MXCSR above it.
static LANE: Function = Function {
    name: "float",
    eval: |&[a, b, c, control]| {
        let mut env = environment((control >> 32) as u64);
        let result = FloatOp::decode(control as u64).eval_lane([a, b, c].map(|operand| operand as u64), &mut env);
        (result.into(), env.raised.field())
    },
    result: W64,
    tags: TagRule::Mix,
};

static RAISE: Helper =
    Helper { name: "raise_simd", run: raise, tags: HelperTags::Clean { writes: &[] }, uses_floats: true };

// Compiled code holds flags back until it calls a helper, so even these two are helpers.
static STORE: Helper = Helper {
    name: "stmxcsr",
    run: |context, _| Ok(context.registers().get(MXCSR)),
    tags: HelperTags::Clean { writes: &[] },
    uses_floats: true,
};

/// Returns the control bits that have changed.
static LOAD: Helper = Helper {
    name: "ldmxcsr",
    run: |context, [new, ..]| {
        let old = context.registers().get(MXCSR);
        context.registers_mut().set(MXCSR, new);
        Ok((old ^ new) & !EXCEPTIONS)
    },
    tags: HelperTags::Clean { writes: &[] },
    uses_floats: true,
};

fn environment(register: u64) -> Env {
    Env {
        rounding: Rounding::from_field(register >> mxcsr::ROUNDING_SHIFT),
        denormals_are_zero: register & mxcsr::DENORMALS_ARE_ZERO != 0,
        flush_to_zero: register & mxcsr::FLUSH_TO_ZERO != 0,
        unmasked: Exceptions::from_field(!register >> mxcsr::MASKS_SHIFT),
        ..Env::default()
    }
}

/// Sets flags, and faults if one is unmasked. A trap on any lane's operands comes before every lane's result.
fn raise(context: &mut Context<'_>, [flags, ..]: [u64; 4]) -> Result<u64, Trap> {
    let register = context.registers().get(MXCSR);
    let env = Env { raised: Exceptions::from_field(flags), ..environment(register) };
    let reported = if env.traps(Exceptions::OF_OPERANDS) { env.raised & Exceptions::OF_OPERANDS } else { env.raised };
    context.registers_mut().set(MXCSR, register | reported.field());
    if !env.traps(reported) {
        return Ok(0);
    }
    let handled = context.registers().get(CR4) & cr4::OSXMMEXCPT != 0;
    let exception = if handled { Exception::SimdError } else { Exception::InvalidOpcode };
    Err(exception.with_code(0))
}

impl Operands<'_, '_> {
    /// Performs a floating-point operation. Outside the default mode that takes a call for each lane.
    pub fn compute(&mut self, op: FloatOp, operands: [Value; 3]) -> Value {
        let ir = &mut *self.l.ir;
        if !self.l.mode.has(Mode::MXCSR_CHANGED) {
            return ir.float(op, operands, MXCSR);
        }
        let register = ir.get(MXCSR);
        let register = ir.shl_imm(W64, register, 32);
        let control = ir.or_imm(W64, register, op.encode());
        let mut result = if op.scalar { operands[0] } else { ir.literal(0) };
        for index in 0..op.lane_count() as u8 {
            let mut arguments = [Value::ZERO, Value::ZERO, Value::ZERO, control];
            for position in op.kind.operands() {
                arguments[position] = match operands[position] {
                    vector if ir.block().is_vector(vector) => ir.extract_lane(op.operand_lane(), index, vector),
                    integer => ir.zero_extend(op.operand_lane(), integer),
                };
            }
            let (lane, raised) = ir.apply_with_status(&LANE, &arguments);
            self.raised = ir.or(W32, self.raised, raised);
            if op.yields_scalar() {
                return lane;
            }
            result = ir.insert_lane(op.result_lane(), index, result, lane);
        }
        result
    }

    /// Moves what has been raised so far into MXCSR. This may fault.
    pub fn report_exceptions(&mut self) {
        let raised = std::mem::replace(&mut self.raised, Value::ZERO);
        if raised != Value::ZERO {
            self.ir().call(&RAISE, &[raised]);
        }
    }

    pub fn load_mxcsr(&mut self) {
        let new = self.l.read(0);
        let reserved = self.ir().and_imm(W32, new, !mxcsr::WRITABLE);
        self.l.fault_if(reserved, Exception::GeneralProtection);
        self.l.next = Next::PollIf(self.ir().call(&LOAD, &[new]));
    }

    pub fn store_mxcsr(&mut self) {
        let register = self.ir().call(&STORE, &[]);
        self.l.write(0, register);
    }
}
