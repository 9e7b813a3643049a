// Runs many functions under qemu-arm, and writes a byte for each: how it differs from its original.
// For an original, the byte is the number of inputs on which it ends, whatever garbage it is given.
typedef unsigned word;

// What oracle.py says of each function. Its mutants follow an original.
struct function { word address, is_original, results, incoming, kept, symbols[3]; };
extern const struct function functions[];
extern const word function_count;

#define MEMORY ((word *)0x10000100) // what pointers point to. The symbols are in this page too
#define STACK ((word *)0x20010000) // sp at the entry
enum { MEMORY_WORDS = 12, SYMBOL_WORDS = 4, FRAME_WORDS = 64, CALLER_WORDS = 8, PAGE = 4096 };
enum { INPUTS = 32, MOST_CALLS = 100, MOST_TICKS = 3, MAGIC = 173 };
enum callee { NOTIFY, ONE, WIDE, FIVE, SIX, FILL, KEEP, ECHO, FAIL, SETJMP, MEMCPY, FIFTH };
enum difference { NONE, CRASH, HANG, CALLS, IN_MEMORY, RESULTS, SAVED };

struct registers { word r[12], pc, sp, flags, d8[2]; } registers;
enum difference enter(word address);
_Noreturn void leave(enum difference);
int system_call(word a, word b, word c, word d, word e, word f, word number);
void from_handler(void);

static const struct function *running;
static word input, garbage, state, calls, call_count, *kept;
static struct registers at_setjmp;
static volatile word ticks_left;

static word mixed(word hash, word value) {
  hash = (hash ^ value) * 0x9e3779b1;
  return (hash ^ hash >> 15) * 0x85ebca6b + 1;
}

static word hash_of(word hash, const word *words, int count) {
  for (int i = 0; i < count; i++) hash = mixed(hash, words[i]);
  return hash;
}

void memcpy(volatile char *to, const char *from, word size) {
  for (word i = 0; i < size; i++) to[i] = from[i];
}

static word any_word(void) { return state = mixed(state, 0x2545f491); }

static word any_number(void) {
  word kind = any_word() >> 29;
  return kind < 2 ? any_word() >> 30 : kind < 3 || input % 8 == 7 && kind < 6 ? MAGIC : any_word();
}

static int points_at_symbols(void) { return input % 4 == 2; }

static word any_pointer(void) {
  word choice = (any_word() >> 16) % 3;
  return points_at_symbols() ? running->symbols[choice] : (word)(MEMORY + choice * (input % 4));
}

static void fill(word *words, int count) {
  for (int i = 0; i < count; i++) words[i] = any_number();
}

static void fill_with_garbage(word *words, int count) {
  for (int i = 0; i < count; i++) words[i] = any_word() ^ garbage;
}

static word hash_of_memory(word hash) {
  for (int i = 0; i < 3; i++) hash = hash_of(hash, (word *)running->symbols[i], SYMBOL_WORDS);
  return hash_of(hash, MEMORY, MEMORY_WORDS);
}

static void fill_memory(void) {
  fill(MEMORY, MEMORY_WORDS);
  for (int i = 0; i < 3; i++) fill((word *)running->symbols[i], SYMBOL_WORDS);
}

static void read_and_change(word *words, int count) {
  calls = hash_of(calls, words, count);
  fill(words, count);
}

// One that may do anything to what it can reach.
static void call_the_world(enum callee callee, word *r, word *stack) {
  static const char arguments[] = {[ONE] = 1, [WIDE] = 2, [FIVE] = 4, [SIX] = 4, [FILL] = 1, [KEEP] = 1, [ECHO] = 1};
  calls = hash_of_memory(hash_of(mixed(calls, callee), r, callee <= ECHO ? arguments[callee] : 0));
  fill_memory();
  if (callee == FIVE) calls = mixed(calls, stack[0]);
  if (callee == SIX) read_and_change(stack, 2);
  if (callee == FILL) read_and_change((word *)r[0], 2);
  if (callee == KEEP) kept = (word *)r[0];
  if (kept >= stack) read_and_change(kept, 2);
  fill(r + (callee == ECHO), 2);
}

// Every callee. It gives garbage for the flags and for lr.
word call(enum callee callee) {
  word *r = registers.r, *stack = (word *)registers.sp;
  if (++call_count > MOST_CALLS) leave(HANG);
  state = mixed(input, call_count);
  if (callee == FIFTH) {
    r[0] = stack[0];
  } else if (callee == MEMCPY) {
    if (r[2] > 64) leave(CRASH);
    memcpy((char *)r[0], (char *)r[1], r[2]);
  } else if (callee == SETJMP) {
    r[0] = 0;
    at_setjmp = registers;
  } else {
    call_the_world(callee, r, stack);
  }
  if (callee == FAIL && at_setjmp.pc && input % 2) {
    registers = at_setjmp;
    at_setjmp.pc = 0;
    r[0] = 1;
  }
  if (callee != FIFTH) fill_with_garbage(r + 2, 2), fill_with_garbage(stack - 8, 8);
  return any_word() ^ garbage;
}

struct outcome { word ending, calls, memory, results, saved; };

static struct outcome run(const struct function *function, word chosen_garbage) {
  running = function, garbage = chosen_garbage, state = input;
  calls = call_count = at_setjmp.pc = 0, kept = 0;
  fill_memory();
  fill(STACK, CALLER_WORDS);
  fill_with_garbage(STACK - FRAME_WORDS, FRAME_WORDS);
  fill_with_garbage((word *)&registers, sizeof registers / 4);
  fill(registers.r, 2);
  registers.r[2] = any_pointer(), registers.r[3] = any_pointer(), registers.sp = (word)STACK;
  struct registers given = registers;

  ticks_left = MOST_TICKS;
  struct outcome outcome = {enter(function->address), calls};
  ticks_left = 0;
  word own = function->incoming; // a function may overwrite its arguments
  outcome.memory = hash_of(hash_of_memory(0), STACK + own, CALLER_WORDS - own);
  outcome.memory = hash_of(outcome.memory, STACK - function->kept / 4, function->kept / 4);
  outcome.results = hash_of(0, registers.r, function->results);
  outcome.saved = mixed(mixed(registers.sp, registers.d8[0] ^ given.d8[0]), registers.d8[1] ^ given.d8[1]);
  for (int i = 4; i < 12; i++) outcome.saved = mixed(outcome.saved, registers.r[i] ^ given.r[i]);
  return outcome;
}

static enum difference difference(struct outcome wanted, struct outcome found) {
  if (found.ending) return found.ending;
  if (found.calls != wanted.calls) return CALLS;
  if (found.memory != wanted.memory) return IN_MEMORY;
  return found.results != wanted.results ? RESULTS : found.saved != wanted.saved ? SAVED : NONE;
}

static unsigned char answers[1 << 16];

static void compare_mutants(word first) {
  const struct function *original = &functions[first];
  struct outcome wanted = run(original, 0);
  if (wanted.ending || difference(wanted, run(original, -1))) return;
  answers[first]++;
  for (word i = first + 1; i < function_count && !functions[i].is_original; i++) {
    // Where the data has moved, so have the pointers to it, and those may show in any result.
    int has_moved = hash_of(0, functions[i].symbols, 3) != hash_of(0, original->symbols, 3);
    if (answers[i] || has_moved && points_at_symbols()) continue;
    // A tick of the timer can make a store-exclusive fail, so both must do the same again.
    if (difference(wanted, run(&functions[i], 0)) && !difference(wanted, run(original, 0)))
      answers[i] = difference(wanted, run(&functions[i], 0));
  }
}

enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGSEGV = 11, SIGPROF = 27 };
enum { EXIT = 1, WRITE = 4, SETITIMER = 104, SIGACTION = 174, SIGALTSTACK = 186, MMAP = 192 };

static void on_signal(int signal) {
  if (signal != SIGPROF) leave(CRASH);
  if (ticks_left && !--ticks_left) leave(HANG);
}

static void install_handlers(void) {
  enum { WITH_CONTEXT = 4, OWN_RETURN = 1 << 26, ON_OWN_STACK = 1 << 27, RESTART = 1 << 28, UNMASKED = 1 << 30 };
  static char own_stack[1 << 16];
  static const word stack[] = {(word)own_stack, 0, sizeof own_stack};
  static const word action[5] = {
      (word)on_signal, WITH_CONTEXT | OWN_RETURN | ON_OWN_STACK | RESTART | UNMASKED, (word)from_handler};
  static const word signals[] = {SIGILL, SIGTRAP, SIGBUS, SIGSEGV, SIGPROF};
  static const word every_4_ms_of_cpu[] = {0, 4000, 0, 4000};
  system_call((word)stack, 0, 0, 0, 0, 0, SIGALTSTACK);
  for (int i = 0; i < 5; i++) system_call(signals[i], (word)action, 0, 8, 0, 0, SIGACTION);
  system_call(2, (word)every_4_ms_of_cpu, 0, 0, 0, 0, SETITIMER);
}

static void map(word start, word size) {
  enum { READ_AND_WRITE = 3, PRIVATE_FIXED_ANONYMOUS = 0x32 };
  system_call(start, size, READ_AND_WRITE, PRIVATE_FIXED_ANONYMOUS, -1, 0, MMAP);
}

void _start(void) {
  map((word)MEMORY & -PAGE, PAGE);
  map((word)STACK - 4 * PAGE, 5 * PAGE);
  install_handlers();
  for (word i = 0; i < function_count; i++)
    for (input = 0; functions[i].is_original && input < INPUTS; input++) compare_mutants(i);
  system_call(1, (word)answers, function_count, 0, 0, 0, WRITE);
  system_call(0, 0, 0, 0, 0, 0, EXIT);
}
