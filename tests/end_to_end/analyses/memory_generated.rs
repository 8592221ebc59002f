//! `analyze memory` against Memcheck, on random functions that move and compute with partly defined bytes.

use fastrand::Rng;
use sysemu_fuzz::quick_or_long;

use super::lab::check;
use super::memory::{blamed, memcheck};
use crate::support::Folder;

const FUNCTIONS: usize = 150;
const PRELUDE: &str = "#include <stdlib.h>\n#include <string.h>\n#include <stdint.h>\n\
    #define HIDE(x) __asm__ volatile(\"\" : \"+r\"(x) : : \"memory\")\nstatic volatile int sink;\n";

/// A place of `size` bytes within one of the three buffers, whose 48 bytes are undefined unless they were set.
fn place(random: &mut Rng, size: usize) -> String {
    format!("({} + {})", ["heap", "other", "local"][random.usize(..3)], random.usize(..=48 - size))
}

fn number(random: &mut Rng, bits: usize) -> String {
    format!("*(uint{bits}_t *){}", place(random, bits / 8))
}

fn statement(random: &mut Rng) -> String {
    let (bits, size) = (8 << random.usize(..4), random.usize(1..40));
    let mut any = || number(random, bits);
    let (to, a, b) = (any(), any(), any());
    match random.u8(..10) {
        0..3 => format!("n = {size}; HIDE(n); memset({}, {}, n);", place(random, size), random.u8(..)),
        3 => format!("n = {size}; HIDE(n); memmove({}, {}, n);", place(random, size), place(random, size)),
        4 => format!("{to} = {a} {} {b};", ["^", "&", "|"][random.usize(..3)]),
        5 => format!("{to} = {a} {} {};", [">>", "<<"][random.usize(..2)], random.usize(..bits)),
        6 => format!("{to} = {a} {} {:#x}u;", ["&", "|"][random.usize(..2)], random.u32(..)),
        7 => format!("{to} = (int8_t){};", number(random, 8)),
        8 => format!("{to} = {a} * 2;"),
        _ => format!("heap = realloc(heap, {});", random.usize(48..3000)),
    }
}

/// It ends with a branch on one bit, or else with an access near a block's end.
fn function(random: &mut Rng, index: usize) -> (String, String) {
    let steps: Vec<_> = (0..random.usize(3..14)).map(|_| statement(random) + " HIDE(heap);").collect();
    // These sizes leave room after the block, so that a write there spares glibc's header.
    let (size, offset) = (16 * random.usize(..6) + random.usize(9..=16), random.isize(-8..8));
    let edge = format!("char *edge = calloc(1, {size}); HIDE(edge); volatile char *at = edge + {size} + {offset};");
    let (kind, end) = match random.u8(..6) {
        0 => ("read", format!("{edge} sink = *at; free(edge);")),
        1 => ("write", format!("{edge} *at = 1; free(edge);")),
        _ => ("value", format!("if ({} & {}) __asm__ volatile(\"nop\");", number(random, 8), 1 << random.u8(..8))),
    };
    let start = "char *heap = malloc(48), *other = malloc(48), array[48], *local = array; size_t n;";
    let name = format!("{kind}_{index}");
    let body = format!("{start} HIDE(other); HIDE(local);\n{}\n{end} free(heap), free(other);", steps.join("\n"));
    (format!("__attribute__((noipa)) void {name}(void) {{ {body} }}\n"), name)
}

#[test]
fn random_functions_have_the_errors_that_memcheck_finds() {
    let (folder, count) = (Folder::new(), quick_or_long(1, 40));
    for seed in 0..count {
        let mut random = Rng::with_seed(seed);
        let (bodies, names): (String, Vec<_>) = (0..FUNCTIONS).map(|index| function(&mut random, index)).unzip();
        folder.write("random.c", format!("{PRELUDE}{bodies}int main(void) {{ {}(); }}\n", names.join("(); ")));
        folder.shell(&format!("gcc -O{} -g -w -fno-strict-aliasing random.c -o random", seed % 2 * 2));
        let (ours, theirs) =
            (blamed(&check(&folder, "./random", "memory --no-origins", 1)), memcheck(&folder, "./random"));
        assert!((FUNCTIONS / 5..FUNCTIONS * 4 / 5).contains(&theirs.len()), "seed {seed} has {}", theirs.len());
        assert_eq!(Vec::from_iter(ours.symmetric_difference(&theirs)), [] as [&String; 0], "seed {seed}");
    }
}
