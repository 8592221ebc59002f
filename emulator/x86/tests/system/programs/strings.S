/* Repeated string instructions: overlap, direction, page boundaries and faults part of the way. */
#define LONG_MODE 1
#include "runtime.h"

#define END 0x1000000
#define OPERANDS(source, target, count) mov esi, source; mov edi, target; mov ecx, count

/* A target just ahead of the source repeats a pattern. */
    mov dword ptr [FREE], 0x030201
    OPERANDS(FREE, FREE + 3, 0x2400)
    rep movsb
    EQUAL(dword ptr [FREE + 0x23fd], 0x01030201)
    EQUAL(esi, FREE + 0x2400)
    EQUAL(ecx, 0)

/* Backward, with elements that straddle pages. */
    std
    OPERANDS(FREE + 0x23fd, FREE + 0x2402, 0x800)
    rep movsd
    cld
    EQUAL(edi, FREE + 0x402)
    EQUAL(dword ptr [FREE + 0x2402], 0x01030201)
    EQUAL(dword ptr [FREE + 0x406], 0x03020103)

/* Short ones within a page that has just been written: a wide element, a byte, backward, and an overlap. */
    mov dword ptr [FREE + 0x3000], 0
    OPERANDS(0, FREE + 0x3000, 0x40)
    mov eax, 0x04030201
    rep stosd
    EQUAL(dword ptr [FREE + 0x30fc], 0x04030201)
    mov ecx, 0x90
    rep stosb
    EQUAL(dword ptr [FREE + 0x318d], 0x010101)
    EQUAL(edi, FREE + 0x3190)
    std
    OPERANDS(0, FREE + 0x3400, 0x90)
    rep stosb
    cld
    EQUAL(dword ptr [FREE + 0x33ff], 0x0101)
    EQUAL(edi, FREE + 0x3370)
    OPERANDS(FREE + 0x3001, FREE + 0x3000, 0x90)
    rep movsb
    EQUAL(dword ptr [FREE + 0x308e], 0x02010104)
    EQUAL(esi, FREE + 0x3091)
    EQUAL(ecx, 0)

/* Comparisons stop at the right element, in the second page. */
    OPERANDS(0, FREE + 0x4ff0, 0x100)
    mov byte ptr [FREE + 0x5008], 9
    mov al, 9
    repne scasb
    CHECK(je)
    EQUAL(ecx, 0x100 - 0x19)
    OPERANDS(FREE + 0x6000, FREE + 0x4ff0, 0x100)
    repe cmpsw
    CHECK(jb)
    EQUAL(edi, FREE + 0x500a)

/* A count of zero touches nothing. */
    OPERANDS(END, END, 0)
    stc
    repe cmpsb
    CHECK(jc)

/* A fault leaves the registers at the element that caused it. */
    OPERANDS(0, END - 20, 10)
    FAULTS(PF, 2, rep stosq)
    EQUAL(edi, END - 4)
    EQUAL(ecx, 8)
    SEEN(cr2, END)
    std
    OPERANDS(END + 0x20, FREE + 0x100, 10)
    FAULTS(PF, 0, rep movsb)
    cld
    SEEN(cr2, END + 0x20)

/* An address-size prefix, and a segment override. */
    WRITE_MSR(0xc0000100, 0, FREE)
    mov rsi, 0xffffffff00000001
    lods al, fs:[esi]
    EQUAL(al, 2)
    EQUAL(rsi, 2)
    PASS
