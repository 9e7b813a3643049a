// Writes how many inputs decided anything, and then a byte for each mutant: how it first differed.
//
// An input decides only if the original ends, and its correct conversion does just the same at
// another address and with other garbage in the spare registers, the flags and the stack.
#include "harness.h"

enum { EXIT = 1, WRITE = 4, MUNMAP = 91, MMAP = 192 };
enum { ORIGINAL_TICKS = 2, MUTANT_TICKS = 25, MOST_HANGS = 24 };
enum difference { NONE, CRASH, HANG, EVENTS, IN_MEMORY, RESULTS, SAVED };

static struct { word decided; unsigned char differences[256]; } report;

static enum difference difference(struct outcome wanted, struct outcome found) {
  if (found.ending == CRASHES) return CRASH;
  if (found.ending == NEVER_ENDS) return HANG;
  if (found.ending != wanted.ending || found.events != wanted.events) return EVENTS;
  if (found.memory != wanted.memory) return IN_MEMORY;
  return found.results != wanted.results ? RESULTS : found.saved ? SAVED : NONE;
}

static void map(void *start, word size, word protection) {
  enum { PRIVATE_FIXED_ANONYMOUS = 0x32 };
  system_call((word)start, size, protection, PRIVATE_FIXED_ANONYMOUS, -1, 0, MMAP);
}

void start(word first_stack) {
  // qemu's stack lies where the bits of common floats point. A stray pointer must fault there too.
  system_call((first_stack & -PAGE) + 4 * PAGE - (16 << 20), 16 << 20, 0, 0, 0, 0, MUNMAP);
  map(MEMORY, 4 * MEMORY_WORDS, 3);
  map((char *)STACK - 2 * PAGE, 3 * PAGE, 3);
  map(DEVICE, PAGE, 0);
  install_handlers();
  word hangs = 0, mutants = subject.function_count - 2;
  for (word input = 0; input < subject.input_count && hangs < MOST_HANGS; input++) {
    make_input(input);
    struct outcome wanted = run(functions[0], 0, ORIGINAL_TICKS);
    hangs += wanted.ending == NEVER_ENDS;
    if (wanted.ending > CALLS_AND_STAYS || wanted.saved) continue;
    if (difference(wanted, run(functions[1], -1, ORIGINAL_TICKS))) continue;
    report.decided++;
    for (word i = 0; i < mutants; i++) {
      if (report.differences[i]) continue;
      enum difference found = difference(wanted, run(functions[2 + i], 0, MUTANT_TICKS));
      // A tick of the timer can make a store-exclusive fail, so it must happen twice.
      if (found == HANG || (found && difference(wanted, run(functions[2 + i], 0, MUTANT_TICKS))))
        report.differences[i] = found;
    }
  }
  system_call(1, (word)&report, 4 + mutants, 0, 0, 0, WRITE);
  system_call(0, 0, 0, 0, 0, 0, EXIT);
}
