use sysemu_pleiades::Error;

use crate::read;

/// In each source, `^` stands before the place that the error must name.
const IN_MAIN: [(&str, &str); 33] = [
    ("int i = 1 ^int j;", "expected `;` before `int`"),
    ("^pos p;", "`pos` is not a type"),
    ("if ^(1 { }", "has no `)`"),
    ("\tint   i = /* é */ ^totl;", "`totl` is not declared; did you mean `total`?"),
    ("^x = 1;", "`x` is nodelocal, so it needs a node"),
    ("^total@n = 1;", "`total` is central"),
    ("x@^total = 1;", "`node` is needed here, and this is `int`; node_with_id"),
    ("x^@*p = 1;", "a node must follow `@`"),
    ("total = ^n;", "node_id(n) gives"),
    ("if (n == NULL && n ^< n) ;", "`<` does not take `node` and `node`"),
    ("if (^all) ;", "use empty(set)"),
    ("^member(n);", "`member` takes 2 arguments, not 1"),
    ("n = ^get_next(get_neighbors(n));", "the set must be a variable"),
    ("^add_node(n, get_neighbors(n));", "no effect"),
    ("printf(\"%d\", ^70000);", "%ld prints a long"),
    ("^printf(\"%d %d\", 1);", "2 conversions, for 1 values"),
    ("printf(^\"%n\", &total);", "`%n` is not supported"),
    ("^cfor (total = 0; total < 3; total++) ;", "a cfor starts by assigning a central node variable"),
    ("cfor (n = NULL; n; n = NULL) ^abort>150% ;", "from 0 to 100"),
    ("cfor (n = NULL; n; n = NULL) ^return 1;", "`return` cannot leave a cfor"),
    ("cfor (n = NULL; n; n = NULL) ^goto end; end: ;", "cannot enter or leave a cfor"),
    ("^break;", "must stand in a loop"),
    ("int *^p = &x@n; total = *p;", "may keep a pointer into the nodelocal `x`"),
    ("int nodelocal ^z = 1;", "make `z` static"),
    ("int a[^total];", "must be a constant"),
    ("int a[2] = {1, 2, ^3};", "too many values"),
    ("const int c = 1; ^c++;", "`c` is a constant"),
    ("total = 1 ^<< 16;", "an int has 16"),
    ("*(char *)^0x3b = 1;", "differ from mote to mote"),
    ("^malloc(1);", "there is no heap"),
    ("^__asm__(\"nop\");", "assembly is not supported"),
    ("struct { int ^a : 3; } s;", "bit-fields are not supported"),
    ("int i = 1 + ^BAD + 2;", "`missing` is not declared"),
];

const IN_FILE: [(&str, &str); 11] = [
    ("#include ^<avr/io.h>", "there is no header avr/io.h"),
    ("#^error stop", "#error stop"),
    ("int default ^0 c;", "only a nodelocal variable can have a default"),
    ("sensor ^s;", "names one channel"),
    ("int c = ^node_id(NULL);", "not a constant"),
    ("int ^failure_timeout = 40000;", "make it a long"),
    ("int f(void); int main(void) { ^f(); }", "`f` is never defined"),
    ("void f(void) { wait(1); ^f(); } int main(void) { f(); }", "cannot be recursive"),
    ("void f(void) { wait(1); } int main(void) { void (*p)(void) = ^f; }", "has no address"),
    ("int c; module void m(void) { c = 1; } int main(void) { ^printf(\"%d\", c); }", "modules share only nodelocal"),
    ("int f(^int n, ...) { return n; }", "`...` are not supported"),
];

#[test]
fn a_mistake_gets_its_line_its_column_and_its_cause() {
    let head = "#define BAD missing\nint nodelocal x; int total; node n; nodeset all;\nint main(void) {\n";
    let in_main = IN_MAIN.map(|(body, cause)| (format!("{head}{body}\n}}"), cause));
    let mut wrong = Vec::new();
    for (marked, expected) in in_main.into_iter().chain(IN_FILE.map(|(source, cause)| (source.into(), cause))) {
        let before: Vec<_> = marked.split_once('^').unwrap().0.split('\n').collect();
        let place = (before.len() + 1, before[before.len() - 1].chars().count() + 1);
        match read(&marked.replace('^', "")).map(drop) {
            Err(Error::Source { location, cause })
                if location.file.ends_with("/app.c")
                    && (location.line, location.column) == place
                    && cause.contains(expected) => {}
            other => wrong.push(format!("{expected} at {place:?}: {other:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn deep_nesting_is_compiled_or_refused() {
    let shapes = [("(", ")"), ("!", ""), ("i + ", ""), ("i = ", ""), ("i ? 1 : ", ""), ("(int)", ""), ("a[", "]")];
    for ((before, after), count) in shapes.into_iter().flat_map(|shape| [(shape, 90), (shape, 20_000)]) {
        let source =
            format!("int i, a[1]; int main(void) {{ return {}i{}; }}", before.repeat(count), after.repeat(count));
        match read(&source) {
            Ok(_) => assert_eq!(count, 90, "{before}"),
            Err(error) => assert!(count > 90 && error.to_string().contains("nested too deeply"), "{error}"),
        }
    }
}

#[test]
fn a_program_with_a_word_missing_or_moved_is_compiled_or_refused() {
    let source = include_str!("../../../examples/pleiades/pursuit.c");
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..60 {
        let mut words: Vec<_> = source.split_inclusive([' ', '(', '@']).collect();
        let word = words.remove(rng.usize(..words.len()));
        if rng.bool() {
            words.insert(rng.usize(..words.len()), word);
        }
        match read(&words.concat()).and_then(|it| it.explain()) {
            Ok(nodecuts) => assert!(!nodecuts.is_empty()),
            Err(Error::Source { .. }) => refused += 1,
            Err(other) => panic!("{other}"),
        }
    }
    assert!(refused > 0);
}
