//! The [`standard`] functions, as single instructions where the host has them.

use std::arch::is_x86_feature_detected as has;

use sysemu_ir::{Function, Value, Width, standard};

use super::Emitter;
use crate::x64::assembler::{HostReg, RAX, RCX, RDX, UNUSED, XMM0, XMM1, vex, vex_wide};
use Width::{W8, W16, W32, W64, W128};

/// How an instruction takes a function's arguments.
#[derive(Clone, Copy)]
enum Form {
    /// `a` and `b`.
    Binary,
    /// `a`, with `b` as the immediate if the opcode has one.
    Unary,
    /// Two scalars.
    Scalar,
    /// No VEX form: `a` is overwritten, and `c` is the immediate or lies in `xmm0`.
    Sha,
    Crc,
    /// Leaves its result in `ecx` or `xmm0`, and flags.
    Text,
}

/// A function, its instruction, and whether the host has that.
type Row = (&'static Function, Form, u32, fn() -> bool);

static INSTRUCTIONS: [Row; 19] = [
    (&standard::AES_ENCRYPT, Form::Binary, 0x660f_38dc, || has!("aes")),
    (&standard::AES_ENCRYPT_LAST, Form::Binary, 0x660f_38dd, || has!("aes")),
    (&standard::AES_DECRYPT, Form::Binary, 0x660f_38de, || has!("aes")),
    (&standard::AES_DECRYPT_LAST, Form::Binary, 0x660f_38df, || has!("aes")),
    (&standard::AES_UNMIX, Form::Unary, 0x660f_38db, || has!("aes")),
    (&standard::AES_KEY_ASSIST, Form::Unary, 0x660f_3adf, || has!("aes")),
    (&standard::CARRYLESS_PRODUCT, Form::Binary, 0x660f_3a44, || has!("pclmulqdq")),
    (&standard::SHA1_ROUNDS, Form::Sha, 0x3acc, || has!("sha")),
    (&standard::SHA1_NEXT_E, Form::Sha, 0x38c8, || has!("sha")),
    (&standard::SHA1_MESSAGE_1, Form::Sha, 0x38c9, || has!("sha")),
    (&standard::SHA1_MESSAGE_2, Form::Sha, 0x38ca, || has!("sha")),
    (&standard::SHA256_ROUNDS, Form::Sha, 0x38cb, || has!("sha")),
    (&standard::SHA256_MESSAGE_1, Form::Sha, 0x38cc, || has!("sha")),
    (&standard::SHA256_MESSAGE_2, Form::Sha, 0x38cd, || has!("sha")),
    (&standard::DEPOSIT, Form::Scalar, 0xf20f_38f5, || has!("bmi2")),
    (&standard::EXTRACT, Form::Scalar, 0xf30f_38f5, || has!("bmi2")),
    (&standard::CRC32C, Form::Crc, 0x38f0, || has!("sse4.2")),
    (&standard::TEXT_INDEX, Form::Text, 0x660f_3a63, || has!("sse4.2")),
    (&standard::TEXT_MASK, Form::Text, 0x660f_3a62, || has!("sse4.2")),
];

/// Which of them the host has.
pub fn optional_instructions() -> Vec<bool> {
    INSTRUCTIONS.iter().map(|row| row.3()).collect()
}

/// Every opcode in the 0F 3A map has an immediate.
fn has_immediate(opcode: u32) -> bool {
    opcode >> 8 & 0xff == 0x3a
}

impl Emitter<'_> {
    /// Emits nothing and returns false unless the host has an instruction for this very call.
    pub(super) fn standard_function(&mut self, result: Value, function: &Function, args: [Value; 4]) -> bool {
        let Some(&(_, form, opcode, _)) = INSTRUCTIONS.iter().find(|row| std::ptr::eq(row.0, function) && row.3())
        else {
            return false;
        };
        let constant = self.block.constant(args[if matches!(form, Form::Unary) { 1 } else { 2 }]);
        let imm = constant.and_then(|constant| u8::try_from(constant).ok());
        let status = self.second_result(result);
        if imm.is_none() && (has_immediate(opcode) || matches!(form, Form::Crc))
            || status.is_some() && !matches!(form, Form::Text)
        {
            return false;
        }
        let (imm, [a, b, c, _]) = (imm.unwrap_or(0), args.map(|arg| self.operand(arg)));
        let to = self.define(result, None);
        match form {
            Form::Binary if has_immediate(opcode) => self.with_immediate(vex(opcode), to, a, b, 0),
            Form::Binary => self.three_operand(vex(opcode), to, a, b),
            Form::Unary => {
                let a = self.reg(a, XMM0);
                self.asm().vex(vex(opcode), to, UNUSED, a);
                self.asm().bytes.extend(has_immediate(opcode).then_some(imm));
            }
            Form::Scalar => {
                let (a, b) = (self.reg(a, RAX), self.rm(b, W64, RDX));
                self.asm().vex(vex_wide(opcode, true), to, a, b);
            }
            Form::Sha => {
                if self.block.is_vector(args[2]) {
                    self.move_to(XMM0, c);
                }
                self.move_to(XMM1, a);
                let b = self.reg(b, to);
                self.legacy(None, W32, opcode, XMM1, b);
                self.asm().bytes.extend(has_immediate(opcode).then_some(imm));
                self.asm().copy(to, XMM1);
            }
            Form::Crc => {
                let width = Width::from_bytes(imm.into()).unwrap_or(W64);
                self.move_to(RAX, a);
                self.move_to(RDX, b);
                self.asm().bytes.extend((width == W16).then_some(0x66));
                self.legacy(Some(0xf2), width, opcode | u32::from(width != W8), RAX, RDX);
                self.asm().copy(to, RAX);
            }
            Form::Text => {
                let (a, b) = (self.reg(a, XMM0), self.rm(b, W128, XMM1));
                let asm = self.asm();
                asm.copy(RDX, RCX);
                asm.vex_imm(vex(opcode), a, UNUSED, b, imm);
                asm.op(W64, 0x87, RCX, RDX); // xchg
                asm.copy(to, if to.is_vector() { XMM0 } else { RDX });
                if let Some(status) = status {
                    let to = self.define(status, None);
                    self.capture_host_flags();
                    self.asm().load(W16, to, RAX);
                }
            }
        }
        true
    }

    /// An instruction of the 0F 38 or 0F 3A map, on two registers of which the first is below 8.
    fn legacy(&mut self, prefix: Option<u8>, width: Width, opcode: u32, first: HostReg, second: HostReg) {
        let rex = 0x40 | u8::from(width == W64) << 3 | second.0 >> 3 & 1;
        let mod_rm = 0xc0 | (first.0 & 7) << 3 | second.0 & 7;
        self.asm().bytes.extend(prefix.into_iter().chain([rex, 0x0f, (opcode >> 8) as u8, opcode as u8, mod_rm]));
    }
}
