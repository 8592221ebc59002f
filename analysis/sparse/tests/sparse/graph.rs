//! The code graph.

use sysemu_core::Nanos;
use sysemu_sparse::{Graph, Profile, Program, routes};

use crate::lab::{SECOND, firmware};

#[test]
fn paths_match_returns_to_calls_and_count_cycles() {
    let eeprom = firmware("eeprom");
    let program = Program::new(&eeprom).unwrap();
    let (graph, wait) = (Graph::new(&program, Default::default()), program.resolve("wait_for_eeprom").unwrap());
    let found = routes(&graph, program.resolve("main").unwrap(), wait + 4).unwrap();
    // `sbic` that does not skip, and `rjmp`.
    assert!(found.complete && found.loops.iter().any(|it| it.cycles == 3 && it.blocks[0].address == wait));
    assert_eq!(routes(&graph, wait, wait + 4).unwrap().paths.iter().map(|it| it.cycles).collect::<Vec<_>>(), [2]);
    assert!(routes(&graph, wait, program.resolve("main").unwrap()).unwrap().paths.is_empty());
    assert!(graph.to_dot().contains(&format!("n{:x} -> ", wait + 4)));
}

#[test]
fn profiling_finds_the_targets_of_computed_calls() {
    let scheduler = firmware("scheduler");
    let program = Program::new(&scheduler).unwrap();
    let targets = Profile::of(&program, Nanos(SECOND)).unwrap().targets;
    let mut names: Vec<_> = targets.values().flatten().filter_map(|&target| program.place(target).function).collect();
    names.sort();
    assert_eq!(names, ["green", "red", "yellow"]);
}
