//! The notes of a core file, which hold all that is not memory. Their layouts are those of Linux's `elfcore.h`.

use object::elf;
use sysemu_linux::{FpuImage, Mapping, Process, Thread, UserContext, Vmi};

use super::headers::{Class, PAGE};

fn add_note(notes: &mut Vec<u8>, kind: u32, contents: &[u8]) {
    let name = if kind == elf::NT_PRXFPREG { elf::ELF_NOTE_LINUX } else { elf::ELF_NOTE_CORE };
    notes.extend([name.len() as u32 + 1, contents.len() as u32, kind].into_iter().flat_map(u32::to_le_bytes));
    notes.extend(structure(8, &[(0, name)]).iter().chain(contents));
    notes.resize(notes.len().next_multiple_of(4), 0);
}

/// A structure of `size` bytes that is zero except for `fields`, each at its offset.
fn structure(size: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for &(offset, field) in fields {
        bytes[offset..][..field.len()].copy_from_slice(field);
    }
    bytes
}

/// Adds an `elf_prstatus`, and an image of `fxsave`.
pub(super) fn add_thread(notes: &mut Vec<u8>, class: Class, id: u32, context: &UserContext, fpu: Option<FpuImage>) {
    let &UserContext { general, rip, rflags, cs, ss, fs_base, gs_base, .. } = context;
    let [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15] = general;
    let (id, frame) = (id.to_le_bytes(), [u64::MAX, rip, cs.into(), rflags, rsp, ss.into()]);
    let status = if class == Class::Bits32 {
        let saved = [rbx, rcx, rdx, rsi, rdi, rbp, rax, ss.into(), ss.into(), 0, 0];
        structure(144, &[(24, &id), (72, &class.words(saved.into_iter().chain(frame)))])
    } else {
        let saved = [r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi];
        structure(336, &[(32, &id), (112, &class.words(saved.into_iter().chain(frame).chain([fs_base, gs_base])))])
    };
    add_note(notes, elf::NT_PRSTATUS, &status);
    if let Some(FpuImage(image)) = fpu {
        add_note(notes, if class == Class::Bits32 { elf::NT_PRXFPREG } else { elf::NT_FPREGSET }, &image[..512]);
    }
}

/// Each thread, with the one that runs first; the program's name and auxiliary vector; and its mapped files.
pub(super) fn process_notes(guest: Vmi, class: Class, process: &Process, mappings: &[Mapping]) -> Vec<u8> {
    let mut notes = Vec::new();
    let with_registers = |thread: &Thread| Some((thread.id, guest.user_context(thread)?, guest.fpu_image(thread)));
    let mut threads: Vec<_> = guest.threads(process).iter().filter_map(with_registers).collect();
    threads.sort_by_key(|(_, context, _)| !context.is_live);
    threads.iter().for_each(|(id, context, fpu)| add_thread(&mut notes, class, *id, context, *fpu));

    let cut = |text: String, limit| text.into_bytes().into_iter().take(limit).collect::<Vec<_>>();
    let (name, arguments) = (cut(process.name.clone(), 15), cut(guest.arguments(process).join(" "), 79));
    let ids = [process.pid, process.parent_pid].map(u32::to_le_bytes).concat();
    let at = if class == Class::Bits32 { 12 } else { 24 };
    add_note(
        &mut notes,
        elf::NT_PRPSINFO,
        &structure(at + 112, &[(at, &ids), (at + 16, &name), (at + 32, &arguments)]),
    );
    add_note(&mut notes, elf::NT_AUXV, &guest.auxiliary_vector(process).unwrap_or_default());

    let files: Vec<_> = mappings.iter().filter_map(|mapping| Some((mapping, mapping.path.as_ref()?))).collect();
    let ranges =
        files.iter().flat_map(|(mapping, _)| [mapping.addresses.start, mapping.addresses.end, mapping.offset / PAGE]);
    let table = class.words([files.len() as u64, PAGE].into_iter().chain(ranges)).into_iter();
    add_note(
        &mut notes,
        elf::NT_FILE,
        &table.chain(files.iter().flat_map(|(_, path)| path.bytes().chain([0]))).collect::<Vec<_>>(),
    );
    notes
}
