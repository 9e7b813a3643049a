// Code of the kinds that the corpus lacks: drivers, DSP, and loads that must not move.
#include <arm_acle.h>
#include <stdint.h>

extern volatile uint32_t device[16];
extern int counter, ready, table[16];
extern void fill(int *), notify(void), log_two(int, int);
extern int query(int), six(int, int, int, int, int, int);
extern _Noreturn void panic(int);
struct ring { uint32_t head, tail, mask; uint8_t data[32]; };
struct node { struct node *next; int key; short weight; signed char bias; };
#define BARRIER() __builtin_arm_dmb(11)

// Memory that something else may change.
int reload_after_call(int *p, int a) { int old = *p; fill(p); return a ? old - *p : old + *p; }
int reload_global(int a) { int old = counter; notify(); return counter > old ? a : counter - old; }
int reload_local(int a) { int x = a; fill(&x); int y = x; fill(&x); return x < y ? x + a : y; }
int reload_after_barrier(int *p) { int old = *p; BARRIER(); return old == *p ? 0 : *p - old; }
int reload_after_asm(int *p, int a) {
  int old = *p;
  __asm__ volatile("str %1, [%0]" : : "l"(p), "l"(a) : "memory");
  return old > 3 ? *p ^ old : *p + 1;
}
int asm_output(int *p, int a) { int old = *p; __asm__("str %1, %0" : "=m"(*p) : "l"(a)); return old - *p; }
void publish(int a) { table[1] = a; BARRIER(); ready = 1; if (a > 9) { BARRIER(); counter++; } }
int consume(void) { if (!ready) return -1; BARRIER(); return table[1] + ready; }
int store_then_load(int *p, int *q, int a) { *p = a; return a > 0 ? *q + 1 : q[1]; }
int load_store_load(int *p, int *q, int a) { int old = *q; *p = a; return old - *q; }
void two_stores(int *p, int *q, int a, int b) { *p = a; *q = b; if (a < b) p[1] = q[2]; }
void add_twice(int *p, const int *q) { *p += *q; *p += *q; p[1] -= q[1]; }
int mixed_widths(uint8_t *p, int16_t *q, int a) { p[1] = a; int x = *q; p[0] = x >> 3; return x + *q; }
void copy_up(int *to, const int *from, unsigned n) { for (n &= 7; n--;) *to++ = *from++; }
void rotate(int *p, int *q, int *r) { int t = *p; *p = *q; *q = *r; *r = t; }

// Frames.
int many_arguments(int a, int b, int c, int d, int e, int f, int g) { return a > e ? b + f - g : c * g + d; }
int pass_on(int a, int b) { return six(a, b, a + b, 3, a - b, b ^ 77) + (a < b ? a : b); }
int two_locals(int a, int b) { int x = a, y = b; fill(&x); if (x & 1) fill(&y); return x - 2 * y; }
int local_array(int a, int i) { int v[4] = {a, a + 1, 7, i}; fill(v); return v[i & 3] + v[2]; }
int spills(int *p) {
  int a = p[0], b = p[1], c = p[2], d = p[3], e = p[4], f = p[5], g = p[6], h = p[7], i = p[8], j = p[9];
  notify();
  return (a > b ? c : d) + e * f - (g ^ h) + i * a - j * b;
}
int checked(int a, int b) { if (b > 1000) panic(b); if (a < 0) log_two(a, b); return query(a + b); }

// Drivers.
int read_twice(void) { uint32_t first = device[0], second = device[0]; return first > second ? first : first - second; }
uint64_t read_timer(void) { uint32_t high = device[1], low = device[0]; return (uint64_t)(high == device[1] ? high : 0) << 32 | low; }
void configure(int rate, int parity) { device[2] = 0; device[3] = rate; device[4] = parity ? 0x31 : 0x11; device[2] = 1; }
void set_bits(int pin, int on) { if (on) device[5] |= 1u << (pin & 31); else device[5] &= ~(1u << (pin & 31)); }
int poll(void) { for (int tries = 0; tries < 4; tries++) if (device[0] & 2) return device[1] & 0xff; return -1; }
void acknowledge(void) { uint32_t status = device[6]; device[7] = status; if (status & 4) counter++; if (status & 1) notify(); }
void start_dma(int *p, int n) { *p = n; BARRIER(); device[8] = (uintptr_t)p; device[9] = n > 255 ? 255 : n; device[10] |= 1; }
int sum_of_registers(int a) { return a & 1 ? device[0] - device[1] : device[1] * 3 + device[0]; }
void unlock(uint32_t a) { device[11] = 0x45670123; device[11] = 0xcdef89ab; if (a) device[12] = a; }
int ring_put(struct ring *r, int c) { if (r->head - r->tail > 31) return 0; r->data[r->head & 31] = c; BARRIER(); r->head++; return 1; }
int ring_get(struct ring *r) { return r->head == r->tail ? -1 : r->data[r->tail++ & 31]; }
int next_state(int state, int input) {
  switch (state) {
    case 0: return input ? 1 : 0;
    case 1: counter = input; return 2;
    case 2: return input > 4 ? 3 : query(input);
    case 3: device[0] = input; return 4;
    case 4: return table[input & 15];
    case 5: return input * 9;
    default: return -1;
  }
}

// Arithmetic, constants and rare branches.
uint32_t crc_byte(uint32_t crc, uint8_t c) { crc ^= c; for (int i = 0; i < 8; i++) crc = crc & 1 ? crc >> 1 ^ 0xedb88320 : crc >> 1; return crc; }
uint32_t scramble(uint32_t a) { a *= 0x85ebca6b; a ^= a >> 13; return a & 1 ? a * 0xc2b2ae35 : a + 0x165667b1; }
int magic(uint32_t a, int b) { if (a == 0xdeadbeef) return query(b); return a == 256000 && b == 1 ? 7 : b + 1; }
int clamp(int a, int low, int high) { return a < low ? low : a > high ? high : a; }
unsigned distance(int a, int b) { return a > b ? (unsigned)a - b : (unsigned)b - a; }
unsigned gcd(uint8_t a, uint8_t b) { while (a && b && a != b) if (a > b) a -= b; else b -= a; return a; }
uint64_t add_saturated(uint64_t a, uint64_t b) { return a + b < a ? UINT64_MAX : a + b; }
int compare_wide(int64_t a, int64_t b) { return a < b ? -1 : a > b; }
int64_t negate_if(int64_t a, int b) { return b & 4 ? -(uint64_t)a : a >> 3; }
int bit_length(unsigned a) { return a ? 32 - __builtin_clz(a) : 0; }
uint32_t insert(uint32_t a, uint32_t b) { return b > 63 ? __builtin_bswap32(a) : (a & ~0x3f0u) | b << 4; }
int find(struct node *n, int key) { for (int i = 0; n && i < 5; n = n->next, i++) if (n->key == key) return n->weight + n->bias; return 0; }
int hex_digit(int c) { return c >= '0' && c <= '9' ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 87 : -1; }

#if __ARM_FEATURE_LDREX
int try_lock(int *p, int a) { return __builtin_arm_ldrex(p) ? 2 : __builtin_arm_strex(a, p); }
int fetch_add(int *p, int a) { return a > 0 ? __atomic_fetch_add(p, a, __ATOMIC_SEQ_CST) : *p; }
#endif

#if __ARM_FEATURE_DSP
int saturating(int a, int b, int c) { return a & 1 ? __qadd(b, c) : __qsub(b, __qdbl(c)); }
int to_q15(int a, int b) { return b > 0 ? __ssat(a >> 2, 16) : (int)__usat(a, 8); }
int dual_multiply(int a, int b, int c) { return c < 0 ? __smuad(a, b) : __smlsd(a, b, c); }
int halves(int a, int b, int c) { return a > b ? __smlabb(a, b, c) : __smlatb(a, b, c) + __smlawb(a, c, b); }
int bytes(int a, int b, int c) { return c & 2 ? __uadd8(a, b) : __uqsub8(a, b) ^ __uhadd8(b, c); }
int larger_bytes(int a, int b) { int d = __usub8(a, b); return __sel(a, b) + (d & 1); }
int packed(int a, int b, int c) { return c ? __qadd16(a, b) : __shsub16(a, b) + __sxtb16(b); }
int differences(int a, int b, int c) { return c > 7 ? __usada8(a, b, c) : __usad8(a, b); }
int64_t dot(const int *p, const int *q, int n) { int64_t sum = 0; for (n &= 3; n--;) sum = __smlald(*p++, *q++, sum); return sum; }
void mix(int *to, const int *a, const int *b) { for (int i = 0; i < 2; i++) to[i] = __qadd16(a[i], __ssat16(b[i], 12)); }
int overflowed(int a, int b, int *p) { *p = a > 0 ? __qadd(a, b) : b; return __arm_rsr("apsr") >> 27 & 1; }
int high_product(int a, int b, int c) { return c ? c + (int)((int64_t)a * b >> 32) : (int16_t)a * (b >> 16); }
#endif

#if __ARM_FP
float limit(float a, float b) { return a > b ? b : a < -b ? -b : a * 0.75f; }
float needle(float a, float b) { return a == 10.0f ? b : a * b + 0.1f; }
float biquad(float *s, float x) { float y = s[0] + x * 0.3f; s[0] = s[1] - y * 1.7f; s[1] = x * 0.6f; return y < 0 ? 0 : y; }
int quantise(float a, int b) { return a < 0.5f ? b : a < 100 ? (int)(a * 3.1f) : -b; }
#endif
