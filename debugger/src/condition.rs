//! Conditions of breakpoints, which gdb compiles to its agent expressions.

/// gdb makes no loops, but the bytecode has jumps.
const MAX_STEPS: usize = 100_000;

/// What a condition may look at. Both give `None` for what is not there.
pub(crate) trait Operands {
    fn register(&self, number: usize) -> Option<u64>;
    fn memory(&self, address: u64, bytes: usize) -> Option<u64>;
}

#[derive(Clone, Debug)]
pub(crate) struct Condition(pub Vec<u8>);

impl Condition {
    /// One that cannot be evaluated holds, so that gdb stops and says what is wrong.
    pub fn holds(&self, operands: &dyn Operands) -> bool {
        self.evaluate(operands) != Some(0)
    }

    fn evaluate(&self, operands: &dyn Operands) -> Option<u64> {
        let (mut stack, mut rest) = (Vec::<u64>::with_capacity(8), &self.0[..]);
        for _ in 0..MAX_STEPS {
            let opcode = immediate(&mut rest, 1)? as u8;
            let value = match opcode {
                0x02..=0x0b | 0x0f..=0x11 | 0x13..=0x15 => {
                    let (b, a) = (stack.pop()?, stack.pop()?);
                    binary(opcode, a, b)?
                }
                0x0e => u64::from(stack.pop()? == 0),
                0x12 => !stack.pop()?,
                // Extending with the sign, and with zeros.
                0x16 | 0x2a => {
                    let spare = 64_u32.saturating_sub(immediate(&mut rest, 1)? as u32);
                    let high = stack.pop()?.checked_shl(spare)?;
                    if opcode == 0x16 { (high as i64 >> spare) as u64 } else { high >> spare }
                }
                0x17..=0x1a => operands.memory(stack.pop()?, 1 << (opcode - 0x17))?,
                // A conditional jump, and a plain one.
                0x20 | 0x21 => {
                    let target = immediate(&mut rest, 2)? as usize;
                    if opcode == 0x21 || stack.pop()? != 0 {
                        rest = self.0.get(target..)?;
                    }
                    continue;
                }
                0x22..=0x25 => immediate(&mut rest, 1 << (opcode - 0x22))?,
                0x26 => operands.register(immediate(&mut rest, 2)? as usize)?,
                0x27 => return stack.pop(),
                // `dup`, `pop`, `swap`, `pick` and `rot`.
                0x28 => *stack.last()?,
                0x29 => {
                    stack.pop()?;
                    continue;
                }
                0x2b => stack.remove(stack.len().checked_sub(2)?),
                0x32 => *stack.iter().nth_back(immediate(&mut rest, 1)? as usize)?,
                0x33 => {
                    stack.last_chunk_mut::<3>()?.rotate_right(1);
                    continue;
                }
                _ => return None,
            };
            stack.push(value);
        }
        None
    }
}

/// Takes a number that follows its opcode, highest byte first.
fn immediate(code: &mut &[u8], bytes: usize) -> Option<u64> {
    Some(code.split_off(..bytes)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn binary(opcode: u8, a: u64, b: u64) -> Option<u64> {
    let (signed_a, signed_b, distance) = (a as i64, b as i64, u32::try_from(b).ok());
    Some(match opcode {
        0x02 => a.wrapping_add(b),
        0x03 => a.wrapping_sub(b),
        0x04 => a.wrapping_mul(b),
        0x05 => signed_a.checked_div(signed_b)? as u64,
        0x06 => a.checked_div(b)?,
        0x07 => signed_a.checked_rem(signed_b)? as u64,
        0x08 => a.checked_rem(b)?,
        0x09 => a.checked_shl(distance?)?,
        0x0a => signed_a.checked_shr(distance?)? as u64,
        0x0b => a.checked_shr(distance?)?,
        0x0f => a & b,
        0x10 => a | b,
        0x11 => a ^ b,
        0x13 => (a == b).into(),
        0x14 => (signed_a < signed_b).into(),
        _ => (a < b).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Fixed;

    impl Operands for Fixed {
        fn register(&self, number: usize) -> Option<u64> {
            (number == 6).then_some(0x1000)
        }

        fn memory(&self, address: u64, bytes: usize) -> Option<u64> {
            (address == 0xffc && bytes == 4).then_some(0xffff_fffe)
        }
    }

    #[test]
    fn a_local_is_compared_with_its_sign_and_what_cannot_be_evaluated_holds() {
        let equals =
            |number: u8| [0x26, 0, 6, 0x22, 0xfc, 0x16, 8, 0x02, 0x19, 0x16, 32, 0x22, number, 0x16, 8, 0x13, 0x27];
        let holds = |code: &[u8]| Condition(code.into()).holds(&Fixed);
        assert!(holds(&equals(0xfe)) && !holds(&equals(2)));
        let broken: [&[u8]; 5] =
            [&[0x21, 0, 0], &[0x22, 1, 0x22, 0, 0x06, 0x27], &[0x2b], &[0x26, 0, 7, 0x27], &[0x25, 0]];
        assert!(broken.into_iter().all(holds));
    }
}
