// Crashes and hangs, and the events that qemu would not otherwise show.
//
// Each `dmb` is replaced by an undefined instruction. The device's page is closed: an access to it
// faults, and is then let through with a breakpoint after it.
#include "harness.h"

enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11, SIGPROF = 27 };
enum { SETITIMER = 104, MPROTECT = 125, SIGACTION = 174, SIGPROCMASK = 175, SIGALTSTACK = 186 };
enum { CLOSED = 0, DATA = 3, CODE = 5, OPEN_CODE = 7 };
enum { THUMB = 1 << 5, ARM_BARRIER = 0xe7f5a5f5, THUMB_BARRIER = 0xa5a5f7f5 };
struct context { word header[8], r[15], pc, cpsr; };
typedef word __attribute__((aligned(2))) unaligned;

extern char __start_mutants[], __stop_mutants[];
extern void from_handler(void);
volatile word ticks_left;
static unaligned *breakpoint;
static word replaced, *accessed;

static void protect(void *start, word size, word how) {
  system_call((word)start & -PAGE, (word)start % PAGE + size, how, 0, 0, 0, MPROTECT);
}

static void patch(unaligned *at, word code) {
  protect(at, 4, OPEN_CODE);
  *at = code;
  protect(at, 4, CODE);
}

static void close_device(void) {
  patch(breakpoint, replaced);
  breakpoint = 0;
  protect(DEVICE, PAGE, CLOSED);
}

static void open_device(word *address, struct context *context) {
  int is_thumb = context->cpsr & THUMB, is_short = is_thumb && *(unsigned short *)context->pc < 0xe800;
  breakpoint = (unaligned *)(context->pc + (is_short ? 2 : 4));
  replaced = *breakpoint;
  patch(breakpoint, is_thumb ? 0xbe00be00 : 0xe1200070);
  protect(DEVICE, PAGE, DATA);
  before_device_access(accessed = address);
}

static void step_over(struct context *context) {
  word it = context->cpsr >> 8 & 0xfc | context->cpsr >> 25 & 3;
  it = it & 7 ? it & 0xe0 | it << 1 & 0x1f : 0;
  context->cpsr = context->cpsr & ~0x0600fc00 | (it & 0xfc) << 8 | (it & 3) << 25;
  context->pc += 4;
}

static void on_signal(int signal, word *details, struct context *context) {
  word address = details[3];
  int is_in_subject = context->pc >= (word)__start_mutants && context->pc < (word)__stop_mutants;
  word code = is_in_subject ? *(unaligned *)context->pc : 0;
  if (signal == SIGPROF) {
    if (ticks_left && !--ticks_left) leave(NEVER_ENDS);
  } else if (signal == SIGSEGV && address - (word)DEVICE < PAGE && is_in_subject && !breakpoint) {
    open_device((word *)(address & ~3), context);
  } else if (signal == SIGTRAP && context->pc == (word)breakpoint) {
    after_device_access(accessed);
    close_device();
  } else if (signal == SIGILL && (code == ARM_BARRIER || code == THUMB_BARRIER)) {
    on_barrier();
    step_over(context);
  } else {
    leave(CRASHES);
  }
}

// After a run that was left from a handler.
void recover(void) {
  static const word none[2];
  if (breakpoint) close_device();
  system_call(2, (word)none, 0, sizeof none, 0, 0, SIGPROCMASK);
}

void install_handlers(void) {
  for (char *at = __start_mutants; at + 4 <= __stop_mutants; at += subject.is_thumb ? 2 : 4) {
    word code = *(unaligned *)at;
    if (subject.is_thumb ? (code & ~0xf0000) == 0x8f50f3bf : (code & ~0xf) == 0xf57ff050)
      patch((unaligned *)at, subject.is_thumb ? THUMB_BARRIER : ARM_BARRIER);
  }
  static char own_stack[1 << 16];
  static const word stack[] = {(word)own_stack, 0, sizeof own_stack};
  system_call((word)stack, 0, 0, 0, 0, 0, SIGALTSTACK);
  enum { WITH_CONTEXT = 4, OWN_RETURN = 0x04000000, ON_OWN_STACK = 0x08000000, RESTART = 0x10000000 };
  static const word action[] = {(word)on_signal, WITH_CONTEXT | OWN_RETURN | ON_OWN_STACK | RESTART,
                                (word)from_handler, 1 << SIGPROF - 1, 0};
  static const char signals[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGPROF};
  for (word i = 0; i < sizeof signals; i++) system_call(signals[i], (word)action, 0, 8, 0, 0, SIGACTION);
  static const word every_4_ms_of_cpu[] = {0, 4000, 0, 4000};
  system_call(2, (word)every_4_ms_of_cpu, 0, 0, 0, 0, SETITIMER);
}
