"""The signatures of the functions that compilers call unasked, and of those that never return."""

from functools import cache

from backend.binary.declarations import parse_signature
from backend.binary.signatures import Signature, StatedBy

# The run-time ABI passes floats in core registers, whatever the rest of the program does.
_RUN_TIME = {
    "int(int, int)": "idiv uidiv",
    "(r0, r1) -> r0, r1": "idivmod uidivmod",
    "(r0-r3) -> r0-r3": "ldivmod uldivmod",
    "int64_t(int64_t, int64_t)": "lmul",
    "int64_t(int64_t, int)": "llsl llsr lasr",
    "int(int64_t, int64_t)": "lcmp ulcmp",
    "float(float, float)": "fadd fsub frsub fmul fdiv",
    "double(double, double)": "dadd dsub drsub dmul ddiv",
    "int(float, float)": "fcmpeq fcmplt fcmple fcmpge fcmpgt fcmpun",
    "int(double, double)": "dcmpeq dcmplt dcmple dcmpge dcmpgt dcmpun",
    "int(int)": "f2iz f2uiz i2f ui2f fneg h2f f2h",
    "int64_t(int)": "f2lz f2ulz f2d i2d ui2d",
    "int(int64_t)": "d2iz d2uiz d2f d2h l2f ul2f",
    "int64_t(int64_t)": "d2lz d2ulz l2d ul2d dneg",
    "void(ptr, ptr, size_t)": "memcpy memcpy4 memcpy8 memmove memmove4 memmove8",
    "void(ptr, size_t, int)": "memset memset4 memset8",
    "void(ptr, size_t)": "memclr memclr4 memclr8",
    "int(ptr, ptr, ptr)": "atexit",
    "ptr(void)": "read_tp",
}
_OF_C = {
    "ptr(ptr, ptr, size_t)": "memcpy memmove mempcpy strncpy",
    "ptr(ptr, int, size_t)": "memset memchr",
    "int(ptr, ptr, size_t)": "memcmp bcmp strncmp",
    "ptr(ptr, ptr)": "strcpy stpcpy",
    "int(ptr, ptr)": "strcmp fputs",
    "ptr(ptr, int)": "strchr",
    "size_t(ptr)": "strlen puts __tls_get_addr",
    "int(int)": "putchar __clzsi2 __ctzsi2 __popcountsi2 __paritysi2 __bswapsi2",
    "int(int64_t)": "__clzdi2 __ctzdi2 __popcountdi2 __paritydi2 __ffsdi2",
    "int64_t(int64_t)": "__bswapdi2",
    "int(int, ptr)": "fputc",
    "size_t(ptr, size_t, size_t, ptr)": "fwrite",
    "ptr(size_t, size_t)": "calloc",
    "void(void)": "abort __stack_chk_fail __chk_fail __cxa_rethrow __cxa_end_cleanup "
    "__cxa_end_catch _ZSt9terminatev",
    "void(int)": "exit _exit _Exit quick_exit _Unwind_Resume __cxa_call_unexpected",
    "ptr(ptr)": "__cxa_begin_catch __cxa_allocate_exception __cxa_guard_acquire",
    "void(ptr, ptr, ptr)": "__cxa_throw",
}
_DECLARATIONS = {name: text for text, names in _OF_C.items() for name in names.split()}
_DECLARATIONS |= {
    "__aeabi_" + name: text for text, names in _RUN_TIME.items() for name in names.split()
}
NEVER_RETURN = frozenset(
    "abort exit _exit _Exit quick_exit longjmp _longjmp siglongjmp __longjmp_chk __assert "
    "__assert_fail __assert_func __aeabi_assert __stack_chk_fail __chk_fail __cxa_throw "
    "__cxa_rethrow __cxa_end_cleanup __cxa_call_unexpected _Unwind_Resume _ZSt9terminatev".split()
)


@cache
def library_signature(name: str) -> Signature | None:
    if name not in _DECLARATIONS:
        return None
    _, found = parse_signature(_DECLARATIONS[name], variants=[False])
    return found._replace(source=StatedBy.LIBRARY, stack=0)
