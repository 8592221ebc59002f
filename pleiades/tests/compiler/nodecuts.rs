use sysemu_pleiades::Explanation;

use crate::read;

const EACH: &str = "cfor (node n = get_first(all); n; n = get_next(all))";

/// `body` starts on line 3.
fn nodecuts(body: &str) -> Vec<Explanation> {
    let globals = "int nodelocal x, y; node nodelocal up; node a, b; nodeset all; int sum, i; int loose hint;";
    let source =
        format!("{globals} void add(int *to) {{ ++*to; }} int main(void) {{\n{body}\nprintf(\"%d\", sum + hint); }}");
    read(&source).unwrap().explain().unwrap()
}

/// Those with references, each as its first line and what it reads.
fn readers(body: &str) -> Vec<String> {
    let show = |it: &Explanation| format!("{}: {}", it.start.rsplit(':').next().unwrap(), it.reads.join(" "));
    nodecuts(body).iter().filter(|it| !it.reads.is_empty()).map(show).collect()
}

/// For each nodecut that takes any, with `+` before those for writing.
fn locks(body: &str) -> Vec<String> {
    let names = |it: &Explanation| {
        it.read_locks.iter().cloned().chain(it.write_locks.iter().map(|it| format!("+{it}"))).collect()
    };
    nodecuts(body).iter().map(names).map(|names: Vec<_>| names.join(" ")).filter(|it| !it.is_empty()).collect()
}

#[test]
fn a_nodecut_starts_between_the_definition_of_a_node_and_its_use() {
    assert_eq!(readers("a = get_first(all);\nb = get_next(all);\nsum = x@a;\nsum += y@b;"), ["5: x@a y@b"]);
    assert_eq!(readers("a = get_first(all);\nb = up@a;\nsum = x@b + x@a;"), ["4: up@a", "5: x@a x@b"]);
}

#[test]
fn loops_and_conditionals_stay_whole_where_they_can() {
    assert_eq!(readers("a = get_first(all);\nif (sum)\nsum = x@a;\nelse\nsum = y@a;"), ["4: x@a y@a"]);
    assert_eq!(readers("a = get_first(all);\ni = 0;\nwhile (i++ < 9)\nsum += x@a;"), ["4: x@a"]);
    assert_eq!(readers("if (sum)\na = get_first(all);\nsum = x@a;"), ["5: x@a"]);
}

#[test]
fn what_follows_a_loop_is_not_fetched_in_each_round() {
    assert_eq!(
        readers("for (a = get_first(all); a; a = get_next(all))\nsum += x@a;\nsum += y@b;"),
        ["4: x@a", "5: y@b"]
    );
}

#[test]
fn only_what_iterations_can_conflict_on_is_locked() {
    for body in ["x@n += y@a", "hint += x@n", "for (i = 0; i < sum; i++) x@n += i", "{ int own = 0; add(&own); }"] {
        assert_eq!(locks(&format!("{EACH} {body};")), [""; 0], "{body}");
    }
    assert_eq!(locks(&format!("{EACH} x@n = x@a;")), ["+x"]);
    assert_eq!(locks(&format!("add(&i); {EACH} add(&sum);")), ["+sum"]);
    assert_eq!(locks(&format!("{EACH} cfor (b = get_first(all); b; b = get_next(all)) x@n++;")), ["+x"]);
}

#[test]
fn a_write_lock_is_delayed_but_not_split_from_its_test() {
    let body = format!("{EACH}\nif (x@n)\nif (!sum)\nsum = 1;");
    assert_eq!(locks(&body), ["+sum"]);
    assert!(
        nodecuts(&body).iter().any(|it| it.start.ends_with(":5") && it.write_locks == ["sum"] && it.reads.is_empty())
    );
}
