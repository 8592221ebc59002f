//! What the language means, on motes and in the interpreter.

use std::fs;

use super::lab::{chain, compiled, numbers, oracle, read, record, run, seeds};
use crate::support::{Folder, ROOT};

fn program(body: &str, motes: u16) -> Folder {
    compiled(&format!("#include \"pleiades.h\"\n{body}"), &chain(motes, 0.1), "")
}

#[test]
fn motes_and_the_interpreter_agree_on_c_and_its_additions() {
    let source = fs::read_to_string(format!("{ROOT}/tests/programs/pleiades/language.c")).unwrap();
    let plain = "[  -42|7   |00be|+100000|0XFF|z|ab|44|%|1.50|1.250000e+03|0.5]\nAB\"\\C\nok\n";
    for (part, expected) in [("PART=1", plain.to_owned()), ("PART=2", format!("{}!\nok\n", "-".repeat(98)))] {
        let folder = compiled(&source, &chain(3, 0.1), &format!("-D {part}"));
        assert_eq!(String::from_utf8(oracle(&folder, 3, &[part]).interpret().unwrap()).unwrap(), expected);
        seeds(1, 20).for_each(|seed| assert_eq!(run(&folder, seed), expected, "seed {seed}"));
    }
}

#[test]
fn modules_run_at_once_and_see_each_others_nodelocal_variables() {
    let source = r#"
        int nodelocal turn;
        int nodelocal unreliable beacon;
        void play(const char *name, int first) {
            node n = node_with_id(2);
            for (int i = first; i < 4; i += 2) {
                while (turn@n != i)
                    ;
                printf("%s %d\n", name, i);
                wait(1);
                turn@n = i + 1;
            }
        }
        module void pong(void) { play("pong", 1); }
        module void announce(void) {
            node n = node_with_id(1);
            while (turn@node_with_id(2) < 4)
                beacon@n = 9, wait(100);
        }
        int main(void) {
            play("ping", 0);
            while (turn@node_with_id(2) < 4 || beacon@node_with_id(1) != 9)
                wait(100);
            printf("done\n");
        }"#;
    let folder = program(source, 3);
    seeds(1, 20)
        .for_each(|seed| assert_eq!(run(&folder, seed), "ping 0\npong 1\nping 2\npong 3\ndone\n", "seed {seed}"));
}

#[test]
fn iterations_overlap_and_motes_sleep_while_they_wait() {
    let source = r#"
        int main(void) {
            nodeset all = get_network_nodes();
            cfor (node n = get_first(all); n; n = get_next(all))
                wait(5000);
            printf("%lu\n", local_time(get_first(all)));
        }"#;
    let folder = program(source, 4);
    let milliseconds = numbers(&record(&folder, 0))[0];
    assert!((5000..6000).contains(&milliseconds), "{milliseconds} ms");
    // A CPU that stayed awake would draw 0.11 J in 5 s.
    let energy = folder.run("analyze energy run.rec --json").exits(0).json();
    let motes = energy["motes"].as_array().unwrap();
    assert!(motes.len() == 4 && motes.iter().all(|mote| mote["parts"]["cpu"].as_f64().unwrap() < 0.011), "{energy}");
    folder.run("replay run.rec --verify").exits(0);
}

#[test]
fn a_break_undoes_the_iterations_that_have_not_finished() {
    let source = r#"
        int nodelocal mark = 1;
        int main(void) {
            nodeset all = get_network_nodes();
            node n;
            cfor (n = get_first(all); n; n = get_next(all)) {
                mark@n = 2;
                wait(node_id(n) == 1 ? 1000 : 60000);
                break;
            }
            printf("%d\n", node_id(n));
        }"#;
    let folder = program(source, 3);
    assert_eq!(record(&folder, 0), "1\n");
    assert_eq!([0, 1, 2].map(|mote| read(&folder, mote, "mark", 2)), [1, 2, 1]);
}

#[test]
fn faults_at_run_time_name_their_line() {
    let source = r#"
        int nodelocal depth = 3;
        sensor choice = LIGHT;
        int sum(int n) { char room[40]; room[n % 40] = n; return n ? sum(n - 1) * 3 % 7 + room[n % 40] : 0; }
        int main(void) {
            node n = node_with_id(1);
            printf("%d\n", sum(depth@n));
            if (wait(choice@n) > 100)
                printf("%d\n", sum(1000));
            n = NULL;
            depth@n = 0;
        }"#;
    let folder = program(source, 2);
    assert_eq!(run(&folder, 0), "4\npleiades: app.c:5: sum recursed too deeply for the RAM\n");
    folder.write("net.toml", format!("sensors = {{ light = 0 }}\n{}", folder.text("net.toml")));
    assert_eq!(run(&folder, 0), "4\npleiades: app.c:12: depth is accessed at NULL\n");
}
