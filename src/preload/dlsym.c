/* dlsym for the whole process. glibc works out RTLD_NEXT and RTLD_DEFAULT from its return address, so the
 * entry is assembly that jumps to it, with the caller's address still in place.
 *
 * A sanitizer's runtime calls dlsym before it has started, so this file is never instrumented and calls
 * nothing that a sanitizer intercepts. */
#include "preload/libc_dlsym.h"
#include "preload/lookup.h"

#include <dlfcn.h>

#if defined(__x86_64__)
#define ENTRY                     \
    "endbr64\n"                   \
    "push %rdi\n"                 \
    ".cfi_adjust_cfa_offset 8\n"  \
    "push %rsi\n"                 \
    ".cfi_adjust_cfa_offset 8\n"  \
    "sub $8, %rsp\n"              \
    ".cfi_adjust_cfa_offset 8\n"  \
    "call dlsym_choose\n"         \
    "add $8, %rsp\n"              \
    ".cfi_adjust_cfa_offset -8\n" \
    "pop %rsi\n"                  \
    ".cfi_adjust_cfa_offset -8\n" \
    "pop %rdi\n"                  \
    ".cfi_adjust_cfa_offset -8\n" \
    "jmp *%rax\n"
#elif defined(__aarch64__)
/* Hint 34 is a landing pad, and a jump through x16 may land on one. */
#define ENTRY                    \
    "hint 34\n"                  \
    "stp x29, x30, [sp, -32]!\n" \
    ".cfi_def_cfa_offset 32\n"   \
    ".cfi_offset 29, -32\n"      \
    ".cfi_offset 30, -24\n"      \
    "mov x29, sp\n"              \
    "stp x0, x1, [sp, 16]\n"     \
    "bl dlsym_choose\n"          \
    "mov x16, x0\n"              \
    "ldp x0, x1, [sp, 16]\n"     \
    "ldp x29, x30, [sp], 32\n"   \
    ".cfi_restore 29\n"          \
    ".cfi_restore 30\n"          \
    ".cfi_def_cfa_offset 0\n"    \
    "br x16\n"
#else
#error "The preload library is for x86-64 and aarch64."
#endif

__asm__(".pushsection .text\n"
        ".p2align 4\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        "dlsym:\n"
        ".cfi_startproc\n" ENTRY ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection\n");

/* Chooses the function that a call of dlsym jumps to. RTLD_NEXT always goes to libc: it is how another
 * interposer finds the next definition, which is either our export or the driver's. */
__attribute__((used)) dlsym_function dlsym_choose(void *handle, const char *symbol)
{
    if (handle != RTLD_NEXT && symbol && symbol[0] == 'c' && symbol[1] == 'u' && lookup_is_hooked(symbol))
        return lookup_symbol;
    return dlsym_of_libc();
}

/* GCC's AddressSanitizer stops a program in which any library is loaded ahead of its own, lest that one
 * replace malloc. This one does not. A program's own defaults and ASAN_OPTIONS override these. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
