//! Stock gdb on recorded programs: all that its users type on a native one.

use crate::gdb::{debug, gdb, prints_in_order};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, SYSEMU};

/// Builds `gdb/SOURCE`, and records it.
fn recorded(compiler: &str, source: &str, status: i32) -> Folder {
    let (folder, name) = (Folder::new(), source.split_once('.').unwrap().0);
    folder.build(&format!("{compiler} -g"), &format!("gdb/{source}"), name);
    folder.run(&format!("record -o run.rec -- ./{name}")).exits(status);
    folder
}

#[track_caller]
fn shows(folder: &Folder, options: &str, commands: &[&str], expected: &[&str]) {
    prints_in_order(debug(folder, options, commands), expected);
}

quick_and_long!(threads_have_names_locals_and_vector_registers_and_can_call_functions);
fn threads_have_names_locals_and_vector_registers_and_can_call_functions(suite: Suite) {
    for compiler in suite.take(1, ["gcc -pthread", "gcc -m32 -msse2 -pthread"]) {
        let folder = recorded(compiler, "threads.c", 0);
        let first = ["break report", "reverse-continue", "info threads", "print own", "print (int) errno"];
        let second = ["thread 2", "print own", "print (int) errno", "print $xmm7.v2_double[0]", "print own_plus(100)"];
        let expected = ["\"threads\"", "\"worker\"", "$1 = 11", "$2 = 9", "$3 = 22", "$4 = 33", "$5 = 2.5", "$6 = 122"];
        shows(&folder, "", &[&first[..], &second].concat(), &expected);

        let change = ["break report", "reverse-continue", "set var own = 5", "set var untouched[3000] = 30"];
        let calls = ["print own_plus(1)", "print half(3)", "print untouched[1000]", "call greet(\"gdb\")"];
        let onwards = [
            "set unwindonsignal on",
            "print crash(0)",
            "print half(5)",
            "finish",
            "print own",
            "print untouched[3000]",
        ];
        let outcome = debug(&folder, "", &[&change[..], &calls, &onwards].concat());
        prints_in_order(outcome, &["$1 = 36", "$2 = 1.5", "$3 = 0", "SIGSEGV", "$4 = 2.5", "$5 = 11", "$6 = 0"])
            .remarks("hello, gdb");
    }
}

quick_and_long!(signals_and_system_calls_stop_gdb_in_both_directions);
fn signals_and_system_calls_stop_gdb_in_both_directions(suite: Suite) {
    for compiler in suite.take(1, ["gcc -pthread", "gcc -m32 -msse2 -pthread"]) {
        let folder = recorded(compiler, "threads.c", 0);
        let back = [
            "reverse-continue",
            "print $_siginfo.si_signo",
            "print $_siginfo._sifields._kill.si_pid == $_inferior_pid",
        ];
        let calls = ["catch syscall close", "reverse-continue", "reverse-continue", "continue", "delete", "continue"];
        let handler = [
            "stepi",
            "break clock_gettime",
            "continue",
            "delete",
            "rbreak ^__vdso_clock_gettime",
            "continue",
            "backtrace",
        ];
        let commands = [
            &["python gdb.set_convenience_variable('_inferior_pid', gdb.selected_inferior().pid)"][..],
            &back,
            &calls,
            &handler,
        ];
        let expected = [
            "SIGUSR1",
            "$1 = 10",
            "$2 = 1",
            "returned from syscall close",
            "call to syscall close",
            "returned from syscall close",
            "SIGUSR1",
            "handle (",
            "#0 ",
            "clock_gettime",
            "in main",
        ];
        shows(&folder, "", &commands.concat(), &expected);
    }
}

quick_and_long!(a_system_call_returns_where_it_was_made_before_a_handler_runs);
fn a_system_call_returns_where_it_was_made_before_a_handler_runs(suite: Suite) {
    for compiler in suite.take(1, ["gcc", "gcc -m32"]) {
        let folder = Folder::new();
        folder.build(&format!("{compiler} -g -w"), "interrupted-calls.c", "calls");
        folder.run("record -o run.rec -- ./calls").exits(0);
        let mut commands = vec!["break main", "run", "delete", "handle SIGALRM stop print", "catch syscall read"];
        commands.extend(
            ["handle SIGPIPE nostop noprint"].into_iter().chain(["continue"; 8]).chain(["reverse-continue"; 7]),
        );
        let outcome = debug(&folder, "", &commands);
        let is_stop = |line: &&str| line.contains(" syscall read)") || line.contains("received signal");
        let words = ["call to", "returned from", "SIGALRM"];
        let kind = |line: &str| words.iter().position(|word| line.contains(word));
        let stops: Vec<_> = outcome.stdout.lines().filter(is_stop).filter_map(kind).collect();
        // One read fails, and the other is made again.
        assert_eq!(stops, [0, 1, 2, 0, 1, 2, 0, 1, 0, 2, 1, 0, 2, 1, 0], "{outcome}");
        assert!(!outcome.stdout.contains("ignore (") && !outcome.stdout.contains("feed ("), "{outcome}");
    }
}

#[test]
fn gdb_follows_forks_and_programs_and_starts_again() {
    let folder = recorded("gcc", "family.c", 7);
    let parent = ["catch fork", "run", "delete", "tbreak puts", "continue", "backtrace"];
    let child = ["set follow-fork-mode child", "break in_child", "catch exec", "run", "continue", "delete", "continue"];
    let crash =
        ["print $_siginfo._sifields._sigfault.si_addr", "break add if number == 3", "reverse-continue", "print sum"];
    let onwards =
        ["delete", "break add if number * 2 == 199998 && sum != 0", "continue", "delete", "break main", "run"];
    let expected = [
        "forked process",
        "in main",
        "in_child (",
        "exec'd",
        "SIGSEGV",
        "0x1234",
        "(number=3)",
        "$2 = 3",
        "(number=99999)",
        "main (count=2",
    ];
    shows(&folder, "", &[&parent[..], &child, &crash, &onwards].concat(), &expected);

    let connect = format!("target remote | '{SYSEMU}' replay --gdb -");
    prints_in_order(
        gdb(&folder, &[], &[&connect, "break main", "continue", "continue"]),
        &["main (count=1", "No more reverse"],
    );

    // From a line of output to the process that printed it.
    let log = folder.run("replay --moments").exits(0).stdout;
    let moment = log.strip_prefix('[').unwrap().split_once("] counting\n[t=").unwrap_or_else(|| panic!("{log}")).0;
    shows(&folder, moment, &["backtrace"], &["write", "fflush", "main (count=2"]);
}

#[test]
#[ignore = "long"]
fn a_shells_vfork_is_followed_either_way() {
    let folder = recorded("gcc", "family.c", 7);
    folder.sysemu(&["record", "-o", "shell.rec", "--", "sh", "-c", "./family; echo done"]).exits(0);
    shows(
        &folder,
        "shell.rec",
        &["catch vfork", "run", "delete", "catch syscall write", "continue"],
        &["vforked process", "call to syscall write"],
    );
    shows(
        &folder,
        "shell.rec",
        &["set follow-fork-mode child", "break in_child", "run"],
        &["executing new program", "in_child ("],
    );
}

#[test]
fn a_watchpoint_sees_every_writer_in_both_directions() {
    let folder = Folder::new();
    folder.build("gcc -g", "gdb/writers.c", "writers");
    folder.shell("printf disk > disk; truncate -s 1M disk");
    folder.run("record --memory 256M --disk disk -- ./writers").exits(0);
    let watch = [
        "watch -l target[100]",
        "watch -l by_kernel[0]",
        "watch -l *shared",
        "watch -l sector[0]",
        "watch -l *dropped",
    ];
    let look = ["print $rcx", "print target[101]"];
    let forwards = [&["tbreak ready", "run"][..], &watch, &["continue"], &look, &["continue"; 4]].concat();
    let backwards = [&["break ready", "continue"][..], &["reverse-continue"; 5], &look].concat();
    let new = |value| format!("New value = {value}\n");
    let expected = [
        &new("120 'x'"),
        "copies",
        "$1 = 155",
        "$2 = 0",
        &new("3"),
        &new("42"),
        &new("100 'd'"),
        &new("0"),
        "ready ()",
        &new("9"),
        "Old value = 100",
        "Old value = 42",
        "Old value = 3",
        "Old value = 120",
        "$3 = 156",
        "$4 = 0",
    ];
    shows(&folder, "", &[forwards, backwards].concat(), &expected);
}

#[test]
fn exceptions_are_caught_and_containers_are_shown() {
    let commands = ["catch throw", "run", "up", "print numbers", "print name", "continue", "reverse-continue"];
    let expected =
        ["exception thrown", "length 3, capacity 3 = {1, 2, 3}", "\"three\"", "No more reverse", "exception thrown"];
    shows(&recorded("g++", "throws.cpp", 0), "", &commands, &expected);
    let commands = ["break listed::count", "reverse-continue", "print numbers", "print name"];
    shows(&recorded("rustc", "listed.rs", 0), "", &commands, &["Vec(size=3) = {1, 2, 3}", "\"three\""]);
}

#[test]
fn the_kernel_has_types_tasks_and_modules() {
    let folder = Folder::new();
    folder.run("record --memory 256M -- cat /etc/passwd").exits(0);
    let stop = ["break ovl_read_iter", "reverse-continue", "backtrace", "print current_task->comm", "info threads"];
    let tasks = ["thread 2", "backtrace", "print init_task.pid", "ptype struct list_head", "print sizeof(struct page)"];
    let expected = [
        "in ovl_read_iter",
        "in vfs_read",
        "$1 = \"cat",
        "CPU: cat",
        "kthreadd",
        "in schedule",
        "in kthreadd",
        "$2 = 0",
        "struct list_head *next;",
        "$3 = 64",
    ];
    shows(&folder, "--machine", &[&stop[..], &tasks].concat(), &expected);
    // A breakpoint waits for its module, which the boot loads.
    shows(
        &folder,
        "--machine t=100ms",
        &["break virtio_fs_probe", "continue", "backtrace"],
        &["in virtio_fs_probe", "in do_one_initcall"],
    );
}
