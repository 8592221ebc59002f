//! What the annotations make of motes that die.

use super::lab::{compiled, numbers, run_with_events, run_with_kills, seeds};
use crate::support::Folder;

/// Two rows of three motes, so that no single death cuts one off. Motes 2 and 5 are two hops from the first.
const GRID: &str = "range = 15\nloss = 0.05\nmote = [{ position = [0, 0] }, { position = [10, 0] }, \
                    { position = [20, 0] }, { position = [0, 10] }, { position = [10, 10] }, { position = [20, 10] }]\n";

/// Each iteration changes the first mote and `sum`, and is asleep on its own mote from about 1 s to 2 s.
fn census(default: &str, clause: &str) -> Folder {
    let source = format!(
        r#"#include "pleiades.h"
        int failure_timeout = 1000;
        int nodelocal {default} weight = 1;
        int nodelocal visits;
        int main(void) {{
            nodeset all = get_network_nodes();
            node first = get_first(all);
            int sum = 0;
            cfor (node n = get_first(all); n; n = get_next(all)) {clause} {{
                if (node_id(n) == 5)
                    visits@first += 100;
                wait(2000);
                sum += weight@n;
            }}
            printf("%d %d %d\n", sum, visits@first, count_nodes(get_network_nodes()));
        }}"#
    );
    compiled(&source, GRID, "")
}

#[test]
fn an_iteration_runs_again_with_the_default_and_its_first_try_is_undone() {
    let folder = census("default 1000", "");
    for seed in seeds(1, 20) {
        assert_eq!(run_with_kills(&folder, &[(5, 1.5)], seed), "1005 100 5\n", "seed {seed}");
        assert_eq!(run_with_kills(&folder, &[(1, 1.5), (2, 0.0)], seed), "2004 100 4\n", "seed {seed}");
    }
}

#[test]
fn a_cfor_tolerates_its_share_of_failures_and_no_more() {
    let folder = census("", "abort>20%");
    for seed in seeds(1, 20) {
        assert_eq!(run_with_kills(&folder, &[(5, 1.5)], seed), "5 0 5\n", "seed {seed}");
        let output = run_with_kills(&folder, &[(5, 1.5), (2, 1.5)], seed);
        assert_eq!(output, "pleiades: app.c:9: cfor aborted: 2 of its iterations needed a dead mote\n", "seed {seed}");
    }
}

#[test]
fn a_death_at_any_moment_of_nested_cfors_leaves_a_serial_result() {
    let source = r#"#include "pleiades.h"
        int failure_timeout = 1000;
        int nodelocal default 0 received;
        int main(void) {
            nodeset all = get_network_nodes();
            int sent = 0;
            cfor (node n = get_first(all); n; n = get_next(all)) {
                nodeset targets = add_node(node_with_id(3), add_node(node_with_id(4), empty_nodeset()));
                cfor (node m = get_first(targets); m; m = get_next(targets))
                    received@m += 1 << node_id(n), sent++;
            }
            printf("%d %d %d\n", sent, received@node_with_id(3), received@node_with_id(4));
        }"#;
    let folder = compiled(source, GRID, "");
    for seed in seeds(3, 100) {
        let kill = ([1, 2, 5][seed as usize % 3], 0.3 + (seed * 37 % 100) as f64 / 100.0);
        assert_eq!(run_with_kills(&folder, &[kill], seed), "12 63 63\n", "seed {seed}, {kill:?}");
    }
}

#[test]
fn a_module_waits_for_the_timeout_and_stops_where_there_is_no_default() {
    let source = r#"#include "pleiades.h"
        int failure_timeout = 8000;
        int nodelocal default -1 optional = 1;
        int nodelocal needed = 3;
        int main(void) {
            node n = node_with_id(2);
            wait(1000);
            int value = optional@n;
            printf("%s at %lu\n", value == -1 ? "default" : "value", local_time(node_with_id(0)));
            printf("%d\n", needed@n);
        }"#;
    let output = run_with_kills(&compiled(source, GRID, ""), &[(2, 0.5)], 0);
    let (first, rest) = output.split_once('\n').unwrap();
    assert!(first.starts_with("default") && (9000..11_000).contains(&numbers(first)[0]), "{output}");
    assert_eq!(rest, "pleiades: app.c:10: needed has no default, and mote 2 is dead\n");
}

#[test]
fn a_module_that_dies_with_its_mote_ends_the_program() {
    let source = r#"#include "pleiades.h"
        int failure_timeout = 1000;
        int nodelocal rounds;
        int main(void) {
            node n = node_with_id(5);
            for (;;)
                rounds@n++;
        }"#;
    let output = run_with_kills(&compiled(source, GRID, ""), &[(5, 0.6)], 0);
    assert_eq!(output, "pleiades: app.c:4: main was lost with the mote that ran it\n");
}

#[test]
fn a_mote_that_has_lost_its_variables_in_a_reboot_is_dead() {
    let source = r#"#include "pleiades.h"
        int failure_timeout = 1000;
        int nodelocal default -1 kept;
        int main(void) {
            node n = node_with_id(2);
            wait(1000);
            kept@n += 7;
            wait(2000);
            printf("%d\n", kept@n);
        }"#;
    let folder = compiled(source, GRID, "");
    let after = |reboots: &[(u16, f64)]| run_with_events(&folder, "reboot", reboots, 0);
    assert_eq!(after(&[(2, 1.5)]), "-1\n");
    assert_eq!(after(&[(2, 1.4), (2, 1.6)]), "-1\n");
    // It had nothing to lose yet.
    assert_eq!(after(&[(2, 0.5)]), "7\n");
    // The program starts again, and must not find what its first run left.
    assert_eq!(after(&[(0, 1.5)]), "-1\n");
}

#[test]
fn output_that_cannot_be_undone_is_pointed_out() {
    let source = r#"#include "pleiades.h"
        int failure_timeout = 1000;
        int main(void) {
            nodeset one = add_node(node_with_id(5), empty_nodeset());
            cfor (node n = get_first(one); n; n = get_next(one)) {
                printf("begun\n");
                wait(2000);
            }
        }"#;
    let output = run_with_kills(&compiled(source, GRID, ""), &[(5, 1.5)], 0);
    assert_eq!(output, "begun\npleiades: app.c:5: cfor undid an iteration, but not what it printed\nbegun\n");
}

#[test]
fn a_congested_channel_does_not_pass_for_death() {
    let source = r#"#include "pleiades.h"
        int failure_timeout = 1;
        int nodelocal hits;
        int main(void) {
            nodeset all = get_network_nodes();
            int sum = 0;
            cfor (node n = get_first(all); n; n = get_next(all))
                cfor (node m = get_first(all); m; m = get_next(all))
                    hits@m++;
            for (node n = get_first(all); n; n = get_next(all))
                sum += hits@n;
            printf("%d\n", sum);
        }"#;
    let motes = seeds(8, 40).count();
    let folder = compiled(source, &"[[mote]]\n".repeat(motes), "");
    assert_eq!(run_with_kills(&folder, &[], 0), format!("{}\n", motes * motes));
}
