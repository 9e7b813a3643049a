#include "shapes.h"

extern "C" int area_of(int kind, int size) {
  try {
    return shape_of(kind)->area(checked(size));
  } catch (const TooLarge &error) {
    return -error.size;
  }
}
