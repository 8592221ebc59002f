//! The deepest that the stack can get, from the frames and calls in avr-gcc's assembly.

use std::collections::BTreeMap;

const RETURN_ADDRESS_BYTES: usize = 2;
/// avr-libc's `vfprintf` with floats, and any other routine of avr-libc or libgcc, take less than these.
const PRINTF_BYTES: usize = 80;
const LIBRARY_BYTES: usize = 40;
/// The runtime's function that `vfprintf` calls for each character.
const PRINTF_CALLBACK: &str = "put_character";

#[derive(Default)]
struct Function {
    frame_bytes: usize,
    callees: Vec<String>,
}

/// Keyed by name, after `program:` for a function of the program.
#[derive(Default)]
struct CallGraph {
    functions: BTreeMap<String, Function>,
    depths: BTreeMap<String, usize>,
}

pub struct StackBounds {
    pub total: usize,
    /// What a recursive function must find free, to reach its next check.
    pub between_checks: usize,
}

/// `addressed` are the functions of the program that a pointer may lead to.
pub fn bounds(runtime: &str, program: &str, addressed: &[String]) -> StackBounds {
    let mut graph = CallGraph::default();
    graph.read(program, "program:", &addressed.iter().map(|name| format!("program:{name}")).collect::<Vec<_>>());
    let own: Vec<_> = graph.functions.keys().cloned().collect();
    let nodecuts: Vec<_> = own.iter().filter(|name| name.starts_with("program:pl_nodecut_")).cloned().collect();
    graph.read(runtime, "", &nodecuts);
    // The radio's handler sleeps with interrupts enabled, so any other, or its own entry, can come on top of it.
    let handlers: Vec<_> = graph.functions.keys().filter(|name| name.starts_with("__vector_")).cloned().collect();
    let mut depths: Vec<_> = handlers.iter().map(|name| graph.depth(name)).collect();
    depths.sort_unstable();
    let frames = handlers.iter().map(|name| graph.functions[name].frame_bytes);
    let interrupts = depths.pop().unwrap_or(0) + depths.into_iter().chain(frames).max().unwrap_or(0);
    let deepest = own.iter().map(|name| graph.depth(name)).max().unwrap_or(0);
    StackBounds { total: graph.depth("main") + interrupts, between_checks: deepest + interrupts }
}

impl CallGraph {
    fn read(&mut self, assembly: &str, prefix: &str, indirect_callees: &[String]) {
        let mut current = String::new();
        for line in assembly.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [".type", name, "@function"] => current = format!("{prefix}{}", name.trim_end_matches(',')),
                [".L__stack_usage", "=", bytes] => {
                    self.function(&current).frame_bytes = RETURN_ADDRESS_BYTES + bytes.parse().unwrap_or(0);
                }
                ["call" | "rcall" | "jmp" | "rjmp", target] if !target.starts_with('.') => {
                    self.function(&current).callees.push(format!("{prefix}{target}"));
                }
                ["icall" | "ijmp"] => self.function(&current).callees.extend_from_slice(indirect_callees),
                _ => {}
            }
        }
    }

    fn function(&mut self, name: &str) -> &mut Function {
        self.functions.entry(name.into()).or_default()
    }

    fn depth(&mut self, name: &str) -> usize {
        if let Some(&depth) = self.depths.get(name) {
            return depth;
        }
        let Some(Function { frame_bytes, callees }) = self.functions.get(name) else {
            return match name.strip_prefix("program:") {
                Some(name) => self.depth(name),
                None if name == "vfprintf_P" => PRINTF_BYTES + self.depth(PRINTF_CALLBACK),
                None if name == "vsnprintf_P" => PRINTF_BYTES + LIBRARY_BYTES,
                None => LIBRARY_BYTES,
            };
        };
        let (frame_bytes, callees) = (*frame_bytes, callees.clone());
        // A recursive call counts only up to the check at its start.
        self.depths.insert(name.into(), frame_bytes + LIBRARY_BYTES);
        let depth = frame_bytes + callees.iter().map(|callee| self.depth(callee)).max().unwrap_or(0);
        self.depths.insert(name.into(), depth);
        depth
    }
}
