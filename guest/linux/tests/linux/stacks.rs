use std::collections::BTreeSet;

use sysemu_core::{Machine, Nanos, Until};
use sysemu_x86::registers::PC;

use crate::machine::Booted;

fn line_of(text: &str) -> Option<u32> {
    include_str!("hoarder.c").lines().zip(1..).find(|(line, _)| line.contains(text)).map(|(_, number)| number)
}

/// Entry and exit code is the hard part, as is code without unwind tables, so this goes through a whole system call.
#[test]
fn every_instruction_of_a_system_call_unwinds_to_main() {
    for mut booted in Booted::each().chain(Booted::with_frame_pointers()) {
        let (mut innermost, mut failures) = (BTreeSet::new(), Vec::new());
        for _ in 0..2000 {
            booted.step();
            let frames: Vec<_> =
                booted.guest().call_stack().iter().flat_map(|code| booted.kernel.describe(code)).collect();
            let names: Vec<_> = frames.iter().map(|frame| frame.function.as_str()).collect();
            if names.last().is_some_and(|name| name.starts_with("asm_")) {
                continue; // A timer's interrupt.
            }
            let own: Vec<_> =
                frames.iter().filter(|frame| ["hold", "main"].contains(&frame.function.as_str())).collect();
            let is_whole =
                own.iter().map(|frame| frame.line).eq([line_of("without_tables(3)"), line_of("    hold();")]);
            let is_through_dispatcher = !names[0].contains("task_pid") || names.contains(&"do_syscall_64");
            let is_through_callers =
                !names.contains(&"getppid") || names.windows(3).any(|run| run == ["inner", "without_tables", "hold"]);
            if !is_whole || !is_through_dispatcher || !is_through_callers {
                failures.push(names.join(" < "));
            }
            innermost.insert(names[0].to_owned());
        }
        assert_eq!(failures, [""; 0]);
        assert!(
            ["hold", "without_tables", "inner", "getppid", "do_syscall_64"]
                .iter()
                .all(|name| innermost.contains(*name)),
            "{innermost:?}"
        );
    }
}

#[test]
fn a_fault_in_the_kernel_unwinds_through_the_function_that_had_it() {
    for mut booted in Booted::each().chain(Booted::with_frame_pointers()) {
        let (guest, hoarder) = (booted.guest(), booted.process("hoarder"));
        let flag = guest.address_space(&hoarder).unwrap().translate(guest.symbol(&hoarder, "wants_fault").unwrap().0);
        booted.pc.processors_mut()[0].state.memory.write(flag.unwrap(), &[1]).unwrap();
        let (handler, mut stacks) = (booted.kernel.symbols().address("handle_mm_fault").unwrap(), Vec::new());
        while booted.ram()[flag.unwrap().0 as usize] == 1 {
            booted.step();
            if booted.pc.processor().state.registers().get(PC) == handler {
                let frames = booted.guest().call_stack().into_iter().flat_map(|code| booted.kernel.describe(&code));
                stacks.push(frames.map(|frame| frame.function).collect::<Vec<_>>().join(" < "));
            }
        }
        let end = Nanos(booted.pc.now().0 + 10_000);
        booted.pc.run(Until::time(end), None);

        let callers =
            ["exc_page_fault < asm_exc_page_fault < ", "_sys_newuname < ", "do_syscall_64", "fault < hold < main"];
        assert!(stacks.iter().any(|stack| callers.iter().all(|caller| stack.contains(caller))), "{stacks:#?}");
    }
}

#[test]
fn functions_are_found_where_the_process_has_them() {
    for booted in Booted::each() {
        let (guest, hoarder) = (booted.guest(), booted.process("hoarder"));
        let (files, mappings) = (guest.loaded_files(&hoarder), guest.mappings(&hoarder));
        let find = |name| files.iter().find_map(|file| Some((file.bias, file.binary.as_ref()?.function(name)?)));
        let mapped_from = |name| {
            let (bias, code) = find(name).unwrap();
            mappings.iter().find(|mapping| mapping.addresses.contains(&(bias + code.entries[0]))).unwrap().path.clone()
        };
        assert_eq!(mapped_from("hold").unwrap(), "/bin/hoarder");
        assert!(mapped_from("getppid").unwrap().ends_with("libc.so.6"));
        let (_, inlined) = find("send_marker").unwrap();
        assert_eq!((inlined.entries.len(), inlined.inlined.len()), (0, 8));
        assert_eq!(find("no_such_function"), None);
    }
}
