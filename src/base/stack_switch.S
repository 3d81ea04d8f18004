/* The two ways to change stacks; fiber.c declares them. Both push the callee-saved registers and
 * store the stack pointer at their first argument.
 *
 * By hand because a library's switch cannot pair each call with its return. Boost.Context's round
 * trip took 22 ns in mispredicted returns and saved FPU state, twice the rest of a tiny task. */

#define FUNCTION(name) .globl name; .hidden name; .type name, %function; .p2align 4; name:

    .text

#if defined(__x86_64__)

.macro SAVE
    .irp reg, rbp, rbx, r12, r13, r14, r15
    push %\reg
    .endr
    mov %rsp, (%rdi)
.endm

.macro RESTORE_AND_RETURN
    .irp reg, r15, r14, r13, r12, rbx, rbp
    pop %\reg
    .endr
    ret
.endm

FUNCTION(stack_call)
    .cfi_startproc
    .cfi_undefined rip /* a kernel's backtrace ends here */
    SAVE
    mov %rdi, %rbx
    mov %rsi, %rsp
    mov %rcx, %rdi
    xor %ebp, %ebp
    call *%rdx
    mov (%rbx), %rsp
    RESTORE_AND_RETURN
    .cfi_endproc

FUNCTION(stack_switch)
    SAVE
    mov %rsi, %rsp
    RESTORE_AND_RETURN

#elif defined(__aarch64__)

.macro EACH_PAIR op
    \op x19, x20, [sp, 0]
    \op x21, x22, [sp, 16]
    \op x23, x24, [sp, 32]
    \op x25, x26, [sp, 48]
    \op x27, x28, [sp, 64]
    \op x29, x30, [sp, 80]
    \op d8, d9, [sp, 96]
    \op d10, d11, [sp, 112]
    \op d12, d13, [sp, 128]
    \op d14, d15, [sp, 144]
.endm

.macro SAVE
    sub sp, sp, 160
    EACH_PAIR stp
    mov x9, sp
    str x9, [x0]
.endm

.macro RESTORE_AND_RETURN
    EACH_PAIR ldp
    add sp, sp, 160
    ret
.endm

FUNCTION(stack_call)
    .cfi_startproc
    .cfi_undefined x30 /* a kernel's backtrace ends here */
    SAVE
    mov x19, x0
    mov sp, x1
    mov x0, x3
    mov x29, 0
    blr x2
    ldr x9, [x19]
    mov sp, x9
    RESTORE_AND_RETURN
    .cfi_endproc

FUNCTION(stack_switch)
    SAVE
    mov sp, x1
    RESTORE_AND_RETURN

#else
#error "tilerun runs on x86-64 and aarch64"
#endif

    .section .note.GNU-stack, "", %progbits
