/* Writes pictures in each format, cuts some off, and prints a hash of what stb_image reads back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include "/usr/include/stb/stb_image_write.h"
#include "/usr/include/stb/stb_image.h"

enum { WIDTH = 19, HEIGHT = 11 };
static unsigned char file[1 << 14];
static int length;
static unsigned seed = 1;

static unsigned next(void) { return (seed = seed * 1103515245 + 12345) >> 16; }

static void append(void *context, void *data, int size) {
  memcpy(file + length, data, size);
  length += size;
}

static void show(void *pixels, int size) {
  unsigned hash = 0;
  for (int at = 0; pixels && at < size; at++) hash = hash * 31 + ((unsigned char *)pixels)[at];
  printf("%x %s\n", hash, pixels ? "" : stbi_failure_reason());
  free(pixels);
}

static void read_back(void) {
  int x = 0, y = 0, n = 0;
  printf("%d ", stbi_info_from_memory(file, length, &x, &y, &n));
  for (int wanted = 1; wanted <= 4; wanted++) {
    void *pixels = stbi_load_from_memory(file, length, &x, &y, &n, wanted);
    show(pixels, x * y * wanted);
    pixels = stbi_load_16_from_memory(file, length, &x, &y, &n, wanted);
    show(pixels, x * y * wanted * 2);
    pixels = stbi_loadf_from_memory(file, length, &x, &y, &n, wanted);
    show(pixels, x * y * wanted * 4);
  }
}

int main(void) {
  static unsigned char bytes[WIDTH * HEIGHT * 4];
  static float floats[WIDTH * HEIGHT * 4];
  for (int at = 0; at < WIDTH * HEIGHT * 4; at++) {
    bytes[at] = at % 97 < 40 ? 200 : at % 5 ? at * 3 : next();
    floats[at] = bytes[at] / 64.0f;
  }
  for (int channels = 1; channels <= 4; channels++)
    for (int format = 0; format < 6; format++) {
      length = 0;
      stbi_set_flip_vertically_on_load(channels == 2);
      if (format == 0) stbi_write_png_to_func(append, 0, WIDTH, HEIGHT, channels, bytes, 0);
      if (format == 1) stbi_write_bmp_to_func(append, 0, WIDTH, HEIGHT, channels, bytes);
      if (format == 2) stbi_write_tga_to_func(append, 0, WIDTH, HEIGHT, channels, bytes);
      if (format == 3) stbi_write_jpg_to_func(append, 0, WIDTH, HEIGHT, channels, bytes, 95);
      if (format == 4) stbi_write_jpg_to_func(append, 0, WIDTH, HEIGHT, channels, bytes, 40);
      if (format == 5) stbi_write_hdr_to_func(append, 0, WIDTH, HEIGHT, channels, floats);
      read_back();
      length = 9;
      read_back();
    }
}
