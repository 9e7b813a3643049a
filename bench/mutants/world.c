// Inputs, and all that a function can see or touch: callees, other threads and a device.
#include "harness.h"

struct registers registers;
extern void callee16(void);

static word state, pointer_share, bases[3];
static word event_count, events, input_number;
static struct registers given;
static word memory[MEMORY_WORDS], stack[FRAME_WORDS + CALLER_WORDS];

static word mixed(word hash, word value) {
  hash = (hash ^ value) * 0x9e3779b1;
  return (hash ^ hash >> 15) * 0x85ebca6b + 1;
}

static word below(word limit) {
  state = mixed(state, 0x2545f491);
  return (unsigned long long)state * limit >> 32;
}

static word hash_of(const word *words, word count) {
  word hash = 0;
  for (word i = 0; i < count; i++) hash = mixed(hash, words[i]);
  return hash;
}

// Most pointers are near one of three addresses, so that they are often equal or overlap.
static word any_pointer(void) {
  word kind = below(8), base = bases[below(3)];
  return kind < 3 ? base : kind < 6 ? base + 4 * below(6) : (word)(MEMORY + 2 * below(600));
}

static word any_value(void) {
  static const word corners[] = {0x7f, 0x80, 0xff, 0x100, 0x7fff, 0x8000, 0xffff, 0x10000,
                                 0x7fffffff, 0x80000000, 0x80000001, 0x80008000, 0x7fff7fff, -1, -1, -2};
  if (below(16) < pointer_share) return any_pointer();
  word kind = below(32);
  if (kind < 5) return 0;
  if (kind < 13) return below(kind < 9 ? 4 : 40);
  if (kind < 21) return subject.constants[below(subject.constant_count)] + (kind < 19 ? 0 : below(3) - 1);
  if (kind < 25) return corners[below(16)];
  if (kind < 26) return -below(300);
  return kind < 27 ? (word)callee16 : below(-1);
}

static word any_float(void) {
  static const word corners[] = {0, 0x80000000, 0x3f000000, 0x3f800000, 0xbf800000, 0x41200000,
                                 0x3ff00000, 0x40240000, 0x7f800000, 0x7fc00000};
  word kind = below(8);
  return kind < 3 ? corners[below(10)] : kind < 4 ? any_value() : below(2) << 31 | 0x3e000000 + below(6 << 24);
}

void make_input(word number) {
  state = input_number = mixed(subject.seed, number);
  for (int i = 0; i < 3; i++) bases[i] = (word)(MEMORY + 16 + 2 * below(200));
  pointer_share = 4 + below(9);
  for (int i = 0; i < 4; i++) given.r[i] = any_value();
  for (int i = 0; i < 16; i++) given.s[i] = any_float();
  for (int i = 0; i < CALLER_WORDS; i++) stack[FRAME_WORDS + i] = any_value();
  given.sp = (word)STACK;
  given.flags = !below(4) << 27 | below(16) << 16; // Q and GE
  pointer_share = below(15);
  word has_floats = !below(6);
  for (int i = 0; i < MEMORY_WORDS; i++) memory[i] = has_floats && below(2) ? any_float() : any_value();
  for (int i = 0; i < FRAME_WORDS; i++) stack[i] = below(-1);
}

// Memory is seen, and then changed. What happens depends on the input and on the count alone.
static void event(word what) {
  if (++event_count > MOST_EVENTS) leave(MAKES_MORE_EVENTS);
  events = mixed(events, what);
  state = mixed(input_number, event_count);
}

static void share_memory(void) {
  events = mixed(events, hash_of(MEMORY, MEMORY_WORDS));
  for (int i = 0; i < CALLEES; i++) GLOBALS[i * GLOBAL_WORDS + below(2) * below(4)] = any_value();
  for (int i = 0; i < 3; i++) ((word *)bases[i])[below(4)] = any_value();
}

static void use_pointer(word address) {
  if (address - (word)MEMORY < 4 * MEMORY_WORDS - 16) {
    ((word *)(address & ~3))[0] = any_value();
    ((word *)(address & ~3))[below(4)] = any_value();
  }
  for (word i = 0; i < subject.object_count; i++) {
    unsigned char *object = (unsigned char *)STACK + subject.objects[i].offset;
    if (address - (word)object >= subject.objects[i].size) continue;
    for (word at = 0, value = 0; at < subject.objects[i].size; at++, value >>= 8) {
      events = mixed(events, object[at]);
      object[at] = value = at % 4 ? value : any_value();
    }
  }
}

struct arguments { word s[16], saved[2], r[4], stack[]; };

// Every callee. It gives the flags to return with.
word call(word number, struct arguments *arguments) {
  const struct callee *callee = &subject.callees[number];
  event(number);
  share_memory();
  for (int i = 0; i < 16; i++) {
    if (callee->floats >> i & 1) events = mixed(events, arguments->s[i]);
    if (callee->stack >> i & 1) events = mixed(events, arguments->stack[i]);
    if (callee->core >> i & 1) events = mixed(events, arguments->r[i]), use_pointer(arguments->r[i]);
  }
  if (callee->never_returns) leave(CALLS_AND_STAYS);
  state = mixed(input_number, -event_count);
  for (int i = 0; i < 4; i++) arguments->r[i] = any_value();
  for (int i = 0; i < 16; i++) arguments->s[i] = any_float();
  return below(16) << 28;
}

void on_barrier(void) {
  event(-1);
  share_memory();
}

// Each read of a device register finds a new value, and each write is logged.
void before_device_access(word *address) {
  event((word)address);
  address[0] = any_value();
}

void after_device_access(word *address) { events = mixed(events, address[0]); }

// `garbage` chooses all that a correct function cannot depend on.
struct outcome run(word address, word garbage, word most_ticks) {
  for (int i = 0; i < MEMORY_WORDS; i++) MEMORY[i] = memory[i];
  for (int i = 0; i < FRAME_WORDS + CALLER_WORDS; i++)
    STACK[i - FRAME_WORDS] = stack[i] ^ (i < FRAME_WORDS ? garbage : 0);
  for (word i = 0; i < subject.object_count; i++) // a callee may be shown a variable with no value
    for (word at = 0; at < subject.objects[i].size; at++)
      ((unsigned char *)STACK)[subject.objects[i].offset + (int)at] = 0xa5;
  state = input_number;
  for (int i = 4; i < 13; i++) given.r[i] = below(-1) ^ garbage;
  for (int i = 16; i < 32; i++) given.s[i] = below(-1) ^ garbage;
  given.flags = given.flags & 0x0fffffff | (below(16) ^ garbage) << 28;
  for (word i = 0; i < sizeof given / 4; i++) ((word *)&registers)[i] = ((word *)&given)[i];
  event_count = events = 0;

  ticks_left = most_ticks;
  struct outcome outcome = {enter(address)};
  outcome.events = events;
  if (outcome.ending != RETURNS) return recover(), outcome;

  word own = subject.argument_words; // a function may overwrite its arguments
  outcome.memory = mixed(hash_of(MEMORY, MEMORY_WORDS), hash_of(STACK + own, CALLER_WORDS - own));
  outcome.saved = registers.sp ^ given.sp;
  for (int i = 4; i < 12; i++) outcome.saved |= registers.r[i] ^ given.r[i];
  for (int i = 0; i < 16; i++) {
    outcome.saved |= registers.s[16 + i] ^ given.s[16 + i];
    if (subject.core_results >> i & 1) outcome.results = mixed(outcome.results, registers.r[i]);
    if (subject.float_results >> i & 1) outcome.results = mixed(outcome.results, registers.s[i]);
  }
  return outcome;
}
