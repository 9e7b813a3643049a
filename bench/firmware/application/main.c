#include <stdio.h>
#include <string.h>

int area_of(int kind, int size);

static unsigned ticks;
int gain = 5;
const char *const names[] = {"square", "triangle", "angle"};

void _init(void) {}
void _fini(void) {}
void SysTick_Handler(void) { ticks++; }

// It runs from RAM, so that calls to it and from it need veneers.
__attribute__((section(".ramfunc"), noinline)) int length_of(const char *text) {
  return strlen(text) + gain;
}

int main(void) {
  char line[40];
  for (;;) {
    int kind = ticks % 3;
    snprintf(line, sizeof line, "%s: %d", names[kind], area_of(kind, gain));
    gain = length_of(line);
  }
}
