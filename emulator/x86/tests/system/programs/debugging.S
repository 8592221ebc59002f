/* Single steps and hardware breakpoints. */
#define LONG_MODE 1
#include "runtime.h"

#define START_STEPPING push 0x102; popfq
#define SET(register, value) mov eax, value; mov register, rax
#define STATUS(bits) mov rax, dr6; EQUAL(eax, 0xffff0ff0 + bits); SET(dr6, 0)

/* The instruction that sets TF does not trap; the next one does. */
    TRAPS(DB, START_STEPPING; nop)
    STATUS(0x4000)
    CATCH(2f)
    START_STEPPING
    jmp 1f
    nop
1:  nop
2:  SEEN(ip, offset 1b)
    mov eax, DATA
    TRAPS(DB, START_STEPPING; mov ss, eax; nop)

/* A repeated string instruction traps after each element. */
    mov edi, FREE
    mov ecx, 5
    CATCH(2f)
    START_STEPPING
1:  rep stosb
2:  SEEN(ip, offset 1b)
    EQUAL(ecx, 4)
    STATUS(0x4000)

/* A breakpoint is a fault, which RF passes over once. */
    SET(dr1, offset 1f)
    SET(dr7, 4)
    CATCH(2f)
1:  nop
2:  RAISED(DB, 0)
    SEEN(ip, offset 1b)
    STATUS(2)
    SET(dr1, offset 1f)
    xor ebx, ebx
    CATCH(2f)
    .irp slot, DATA, KERNEL_STACK, 0x10002, CODE64, "offset 1f"
    push \slot
    .endr
    iretq
1:  inc ebx
    jmp 1b
2:  EQUAL(ebx, 1)
    STATUS(2)

/* Watchpoints are traps. DR2 watches four bytes for writes, and DR3 one byte for any access. */
    SET(dr2, FREE + 8)
    SET(dr3, FREE + 16)
    SET(dr7, 0x3d000050)
    mov eax, [FREE + 8]
    mov [FREE + 12], eax
    TRAPS(DB, mov byte ptr [FREE + 11], 9)
    EQUAL(byte ptr [FREE + 11], 9)
    STATUS(4)
    TRAPS(DB, mov eax, [FREE + 14])
    STATUS(8)
    mov esi, FREE + 16
    TRAPS(DB, lodsb)
    STATUS(8)

#if !ON_QEMU
/* A watchpoint on a load of SS traps one instruction later, even if that is in a handler. */
    mov word ptr [FREE + 18], DATA
    SET(dr3, FREE + 18)
    TRAPS(DB, mov ss, [FREE + 18]; nop)
    STATUS(8)
/* A breakpoint on that instruction is passed over. */
    SET(dr1, offset 1f)
    SET(dr7, 0x3d000054)
    CATCH(2f)
    mov ss, [FREE + 18]
1:  nop
2:  RAISED(DB, 0)
    SEEN(ip, offset 2b)
    STATUS(8)
    SET(dr7, 0x3d000050)
/* If it faults, the trap is forgotten, and does not hit the handler. */
    CATCH(2f)
    mov ss, [FREE + 18]
    ud2
2:  RAISED(UD, 0)
    STATUS(0)
    mov word ptr [GATE(BP_)], offset 1f - _start
    CATCH(1f)
    mov ss, [FREE + 18]
    int3
1:  RAISED(DB, 0)
    SEEN(ip, offset 1b)
    STATUS(8)

/* General detect, and int1. */
    SET(dr7, 0x2000)
    FAULTS(DB, 0, mov rax, dr0)
    STATUS(0x2000)
    TRAPS(DB, .byte 0xf1)
    SET(dr7, 0x30000040)
    TRAPS(DB, mov ss, [FREE + 18]; .byte 0xf1)
    STATUS(0)
#endif
    SET_BITS(cr4, 8)
    FAULTS(UD, 0, mov rax, dr4)
    PASS
