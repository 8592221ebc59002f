//! Random programs end each cfor in a state that some serial order gives.

use fastrand::Rng;

use super::lab::{chain, compiled, oracle, run, seeds};

const MOTES: u16 = 4;
const CFORS: usize = 5;
/// In each outermost one. More would leave the interpreter too many orders to try.
const NESTED_CFORS: usize = 2;

/// `show` prints all state, so that a wrong one cannot hide until later.
const PRELUDE: &str = r#"
#include "pleiades.h"
unsigned a = 1, b = 2, table[3], *chosen = &a;
struct { unsigned low; unsigned char high; } pair;
unsigned nodelocal x = 3, y = 4, row[2];
node nodelocal peer;
node cursor;

void mix(unsigned *into, unsigned value) { *into = *into * 5 + value; }
unsigned exchange(node n, unsigned value) { unsigned old = y@n; y@n = value; return old; }

void show(void) {
    nodeset all = get_network_nodes();
    printf("%u %u %u %u %u %u %u %d %d", a, b, table[0], table[1], table[2], pair.low, pair.high, node_id(cursor), chosen == &a);
    for (node n = get_first(all); n; n = get_next(all))
        printf(" | %u %u %u %u %d", x@n, y@n, row@n[0], row@n[1], node_id(peer@n));
    printf("\n");
}

int main(void) {
    nodeset all = get_network_nodes();
    unsigned scratch;
    cursor = get_first(all);
    for (node n = get_first(all); n; n = get_next(all))
        peer@n = node_with_id(3 - node_id(n));
"#;

struct Generator {
    rng: Rng,
    /// How many cfors enclose what is written next. Their iterators are `n1`, `n2` and so on.
    level: usize,
    nested_left: usize,
    /// Some cfors keep to their own motes, where no lock is taken.
    stays_home: bool,
}

impl Generator {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].into()
    }

    fn iterator(&mut self) -> String {
        format!("n{}", self.rng.usize(1..=self.level))
    }

    fn node(&mut self) -> String {
        match self.rng.u8(..8) {
            _ if self.stays_home => "n1".into(),
            0 => "cursor".into(),
            1 => format!("node_with_id({})", self.rng.u16(..MOTES)),
            2 | 3 => format!("peer@{}", self.iterator()),
            _ => self.iterator(),
        }
    }

    fn variable(&mut self) -> String {
        match self.rng.u8(..8) {
            0..=2 => self.pick(&["a", "b", "*chosen", "pair.low", "pair.high"]),
            3 => format!("table[node_id({}) % 3]", self.iterator()),
            4 => format!("own{}", self.rng.usize(1..=self.level)),
            _ => format!("{}@{}", self.pick(&["x", "x", "y", "row[0]", "row[1]"]), self.node()),
        }
    }

    fn value(&mut self) -> String {
        format!("{} * {} + node_id({})", self.variable(), self.rng.u8(2..9), self.iterator())
    }

    fn condition(&mut self) -> String {
        let test = format!("({}) % 3 == {}", self.value(), self.rng.u8(..3));
        if self.rng.bool() { test } else { format!("{test} {} {} % 2", self.pick(&["&&", "||"]), self.variable()) }
    }

    fn block(&mut self, most: usize) -> String {
        (0..self.rng.usize(1..=most)).map(|_| self.statement(most / 2) + "\n").collect()
    }

    fn statement(&mut self, room: usize) -> String {
        match self.rng.u8(..20) {
            0 | 1 => format!("wait({});", self.rng.u8(10..200)),
            2 | 3 if room > 0 => {
                format!("if ({}) {{\n{}}} else {{\n{}}}", self.condition(), self.block(room), self.block(room))
            }
            4..=6 if self.nested_left > 0 => {
                self.nested_left -= 1;
                let nodes = format!("get_neighbors({})", self.iterator());
                self.cfor(&nodes, 3)
            }
            7 => format!("if ({}) {};", self.condition(), self.pick(&["break", "continue"])),
            8 => format!("printf(\"%d: %u\\n\", node_id({}), {});", self.iterator(), self.variable()),
            9 => format!("mix({}, {});", self.pick(&["&a", "&b", "chosen", "&pair.low", "table + 1"]), self.value()),
            10 => format!("scratch = exchange({}, {}); {} += scratch;", self.node(), self.value(), self.variable()),
            11 => format!("cursor = {};", self.node()),
            12 => format!("peer@{} = {};", self.iterator(), self.iterator()),
            13 => format!("chosen = {} ? &a : &b;", self.condition()),
            14 => format!("for (int i = 0; i < 2; i++) {} += {};", self.variable(), self.value()),
            _ => format!("{} {} {};", self.variable(), self.pick(&["=", "+=", "^="]), self.value()),
        }
    }

    fn cfor(&mut self, nodes: &str, most: usize) -> String {
        self.level += 1;
        let (level, body) = (self.level, self.block(most) + &self.block(2));
        self.level -= 1;
        format!(
            "cfor (node n{level} = get_first({nodes}); n{level}; n{level} = get_next({nodes})) {{\n\
             unsigned own{level} = {level};\n{body}x@n1 += own{level};\n}}"
        )
    }
}

fn program(seed: u64) -> String {
    let mut generator = Generator { rng: Rng::with_seed(seed), level: 0, nested_left: 0, stays_home: false };
    let mut stage = |_| {
        (generator.nested_left, generator.stays_home) =
            (generator.rng.usize(..=NESTED_CFORS), generator.rng.u8(..4) == 0);
        generator.cfor("all", 4) + "\nshow();\n"
    };
    format!("{PRELUDE}{}}}\n", (0..CFORS).map(&mut stage).collect::<String>())
}

#[test]
fn each_cfor_has_the_effect_of_some_serial_order() {
    for seed in seeds(4, 100) {
        let source = program(seed);
        let folder = compiled(&source, &chain(MOTES, 0.1), "");
        let oracle = oracle(&folder, MOTES, &[]);
        for run_seed in seeds(1, 3) {
            let output = run(&folder, 3 * seed + run_seed);
            let verdict = oracle.can_print(output.as_bytes());
            assert!(matches!(verdict, Ok(true)), "program {seed}, run {run_seed}: {verdict:?}\n{source}\n{output}");
        }
    }
}

#[test]
fn without_locks_the_interpreter_finds_no_serial_order() {
    let is_refuted = |seed| {
        let folder = compiled(&program(seed), &chain(MOTES, 0.1), "--no-locks");
        matches!(oracle(&folder, MOTES, &[]).can_print(run(&folder, seed).as_bytes()), Ok(false))
    };
    assert!((0..4).any(is_refuted));
}
