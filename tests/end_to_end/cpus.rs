//! `--cpus`: several CPUs, recorded exactly, and every question about such a recording.

use serde_json::json;
use sysemu_fuzz::{first_seed, quick_or_long};

use crate::gdb::{debug, prints_in_order};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, SYSEMU, holds};

pub fn built(name: &str, flags: &str) -> Folder {
    let folder = Folder::new();
    folder.build(&format!("gcc -O1 -g -pthread {flags}"), &format!("threads/{name}.c"), name);
    folder
}

#[test]
fn linux_runs_work_on_each_of_sixteen_cpus() {
    let script = "for cpu in $(seq 0 15); do taskset -c $cpu cut -d' ' -f39 /proc/self/stat & done | sort -n | xargs";
    let folder = Folder::new();
    let outcome = folder.sysemu(&["record", "--cpus", "16", "--memory", "256M", "--", "sh", "-c", script]).exits(0);
    assert_eq!(outcome.stdout, "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15\n");
    folder.run("replay --verify").exits(0);
    folder.run("run --cpus 17").fails_with(&["--cpus", "1..=16"]);
}

#[test]
fn unlocked_adds_lose_updates_and_a_replay_prints_the_same_total() {
    let folder = built("lost-update", "");
    let recorded = folder.run("record --cpus 2 -- ./lost-update").exits(1).prints("total ");
    assert_eq!(folder.run("replay").exits(0).stdout, recorded.stdout);

    // The same, where each add is one instruction.
    folder.shell(
        "sed 's/total = total + 1/__asm__ volatile(\"incq total(%rip)\")/' $PROGRAMS/threads/lost-update.c >one.c",
    );
    folder.shell(
        "gcc -O1 -pthread one.c -o one; sed s/incq/lock\\ incq/ one.c >locked.c; gcc -O1 -pthread locked.c -o locked",
    );
    folder.run("record --cpus 2 --seed 1 -- ./one").exits(1).prints("total ");
    folder.run("replay --verify").exits(0);
    folder.run("run --cpus 2 --seed 1 -- ./locked").exits(0);
}

#[test]
fn runs_on_several_threads_verify_on_both_engines() {
    let (folder, has_cores) = (built("mixed", ""), std::thread::available_parallelism().unwrap().get() > 1);
    for seed in first_seed()..first_seed() + quick_or_long(1, 100) {
        let recorded = folder
            .run(&format!("record -o run.rec --force --memory 256M --cpus {} -- ./mixed {seed}", 2 + seed % 3))
            .exits(0);
        let inputs = folder.run("info --inputs run.rec").exits(0).stdout;
        assert_eq!(inputs.matches("schedule").count() > 10, has_cores, "seed {seed}");
        assert_eq!(folder.run("replay run.rec").exits(0).stdout, recorded.stdout, "seed {seed}");
        for engine in ["jit", "interpreter"] {
            // The boot is cached, and so the same in each.
            let line = format!("replay run.rec --verify --from t=start --engine {engine} --json");
            let instructions = folder.run(&line).exits(0).json()["instructions"].as_u64().unwrap();
            assert!((30_000_000..300_000_000).contains(&instructions), "seed {seed}: {instructions}");
        }
    }
}

#[test]
fn a_run_goes_on_from_the_middle_of_its_threads_work() {
    let folder = built("mixed", "");
    let path = folder.path("mixed").display().to_string();
    folder.write(
        "first",
        format!("type \"echo st''art; {path}; echo status $?\\n\"\nwait \"start\"\nmark busy\nwait \"status 0\"\n"),
    );
    folder.write("second", "wait \"status 0\"\n");
    folder.run("record -o first.rec --cpus 2 --include mixed --script first").exits(0);
    folder
        .run("record -o second.rec --from first.rec t=busy+20ms --include mixed --script second")
        .exits(0)
        .prints("status 0");
    folder.run("info second.rec").exits(0).prints("PC, 2 CPUs");
    folder.run("replay second.rec --verify").exits(0);
}

quick_and_long!(a_seed_fixes_the_order_of_the_cpus);
fn a_seed_fixes_the_order_of_the_cpus(suite: Suite) {
    let folder = built("mixed", "");
    let printed = |options| folder.run(&format!("run --cpus 2 {options} -- ./mixed")).exits(0).stdout;
    if suite == Suite::Long {
        assert_eq!(printed("--seed 5"), printed("--seed 5 --engine interpreter"));
    }
    let in_chaos = printed("--chaos --seed 5");
    assert_eq!(in_chaos, printed("--chaos --seed 5 --engine interpreter"));
    assert_ne!(in_chaos, printed("--chaos --seed 6"));
}

#[test]
fn litmus_tests_show_only_what_x86_allows() {
    let folder = built("litmus", "");
    for options in ["", "--chaos"] {
        let printed = folder.run(&format!("run --cpus 4 {options} -- ./litmus")).exits(0).stdout;
        let counts: Vec<_> = printed.lines().map(|line| line.rsplit_once(": ").unwrap().1).collect();
        assert!(counts.len() == 4 && counts.iter().all(|it| it.starts_with("0 of ") && *it != "0 of 1"), "{printed}");
    }
}

#[test]
#[ignore = "long"]
fn queries_gdb_and_checks_see_every_cpu() {
    let folder = built("holders", "-no-pie -w");
    folder.write("key", "hunter42");
    let mut record = folder.command(SYSEMU);
    record
        .args("record -o run.rec --cpus 2 -- ./holders".split(' '))
        .stdin(std::fs::File::open(folder.path("key")).unwrap());
    assert_eq!(record.output().unwrap().status.code(), Some(139));

    let findings = folder.run("analyze memory --json").exits(1).json()["findings"].clone();
    assert!(holds(&findings[0], &json!({"kind": "invalid-read", "cause": "freed"})), "{findings}");
    let moment = format!("t={} --taint stdin", findings[0]["instructions"]);
    let owner = json!({"symbol": "r12", "process": "holders", "detail": "CPU 1"});
    folder.finds(&moment, &[json!({"space": "register", "owner": owner})]);
    folder.run(&format!("query --why {}:copy {moment}", findings[0]["pid"])).exits(0).prints("holders.c:30");
    folder.run("analyze stack").exits(0);
    folder.run("analyze profile").exits(0).prints("hold");
    folder.run("analyze races").exits(1).prints("Race on is_held");

    let commands = ["bt", "thread 2", "print/x $r13", "thread 1", "watch is_held", "reverse-continue"];
    prints_in_order(debug(&folder, "", &commands), &["main", "hold", "$1 = 0x1234", "Thread 2", "Old value = 1"]);
    let machine = format!("--machine t={}", findings[0]["instructions"]);
    let commands =
        ["info threads 2", "p cpu_number", "thread 2", "p cpu_number", "p/x $r13", "stepi", "p/x $r13", "thread"];
    prints_in_order(
        debug(&folder, &machine, &commands),
        &["CPU 1: holders", "$1 = 0", "$2 = 1", "$3 = 0x1234", "$4 = 0x1234", "thread is 2"],
    );
}

#[test]
fn gdb_stops_in_the_thread_that_crashed_though_another_ran_on() {
    let folder = built("bystander", "");
    for cpus in [1, 2] {
        folder.run(&format!("record --cpus {cpus} -- ./bystander")).exits(139);
        folder.run("info").exits(0).prints("SIGSEGV");
        prints_in_order(debug(&folder, "", &["bt 1", "run", "continue"]), &["#0  crash", "SIGSEGV", "bystander.c:7"]);
    }
}

#[test]
fn an_audit_gives_its_verdicts_on_several_cpus() {
    crate::audit_support::audit_twins("thread-stack.c", &["--cpus", "2"], &[]);
}
