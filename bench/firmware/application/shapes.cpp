#include "shapes.h"

extern "C" int gain;

static Polygon<1> square;
static Polygon<2> triangle;
static int offset = checked(gain);

const Shape *shape_of(int kind) { return kind + offset ? static_cast<Shape *>(&triangle) : &square; }
