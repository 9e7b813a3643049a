// The program that runs a function and its mutants under qemu-arm. It has no C library.
typedef unsigned word;

// entry.s has these addresses too. Nothing is mapped around them.
#define MEMORY ((word *)0x10000000) // what pointers point to, and then the globals
#define GLOBALS ((word *)0x10001000)
#define DEVICE ((word *)0x30000000)
#define STACK ((word *)0x20010000) // sp at the entry
enum { MEMORY_WORDS = 2048, GLOBAL_WORDS = 32, FRAME_WORDS = 512, CALLER_WORDS = 64, PAGE = 4096 };
enum { CALLEES = 16, MOST_EVENTS = 100 };

// What qemu.py says of the function. Each set of registers or stack words has a bit for each.
struct callee { word core, floats, stack, never_returns; };
extern const struct {
  word seed, input_count, function_count, is_thumb;
  word core_results, float_results, argument_words;
  struct callee callees[CALLEES + 1]; // the last is the one that pointers to functions lead to
  word object_count;
  struct { int offset; word size; } objects[32]; // its variables on the stack, but no spill slots
  word constant_count, constants[];
} subject;
extern const word functions[]; // the original, its correct conversion, and the mutants

enum ending { RETURNS, CALLS_AND_STAYS, CRASHES, NEVER_ENDS, MAKES_MORE_EVENTS };
struct registers { word s[32], r[13], sp, flags; };
extern struct registers registers;
enum ending enter(word address);
_Noreturn void leave(enum ending);
int system_call(word a, word b, word c, word d, word e, word f, word number);

// A run's behaviour, as hashes.
struct outcome { word ending, events, memory, results, saved; };
void make_input(word number);
struct outcome run(word address, word garbage, word most_ticks);
void on_barrier(void);
void before_device_access(word *address);
void after_device_access(word *address);

extern volatile word ticks_left; // 0 outside a run
void install_handlers(void);
void recover(void);
