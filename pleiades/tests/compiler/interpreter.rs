use crate::read;

const EACH: &str = "nodeset all = get_network_nodes(); cfor (node n = get_first(all); n; n = get_next(all))";

#[test]
fn it_accepts_each_serial_order_and_nothing_else() {
    let source = format!("int main(void) {{ int x = 0; {EACH} x = 10 * x + 1 + node_id(n); printf(\"%d\", x); }}");
    let application = read(&source).unwrap();
    assert_eq!(application.interpret().unwrap(), b"123");
    let accepted: Vec<_> = (0..400).filter(|it| application.can_print(it.to_string().as_bytes()).unwrap()).collect();
    assert_eq!(accepted, [123, 132, 213, 231, 312, 321]);
}

#[test]
fn no_iteration_follows_a_break() {
    let source = format!("int main(void) {{ {EACH} {{ printf(\"%d\", node_id(n)); if (node_id(n) == 1) break; }} }}");
    let application = read(&source).unwrap();
    for (output, is_possible) in [("1", true), ("201", true), ("10", false), ("02", false), ("", false)] {
        assert_eq!(application.can_print(output.as_bytes()).unwrap(), is_possible, "{output}");
    }
}

#[test]
fn it_stops_at_what_c_leaves_undefined() {
    for (statement, cause) in
        [("a[i + 2] = 1", "outside the array"), ("i = 1 / i", "divides by zero"), ("*p = 1", "no variable")]
    {
        let source = format!("int main(void) {{ int a[2], i = 0, *p = NULL;\n{statement}; }}");
        let error = read(&source).unwrap().interpret().unwrap_err().to_string();
        assert!(error.contains("app.c:3:") && error.contains(cause), "{error}");
    }
}
