struct Shape {
  virtual int area(int size) const = 0;
};

template <int Divisor> struct Polygon : Shape {
  int area(int size) const override { return size * size / Divisor; }
};

struct TooLarge {
  int size;
};

__attribute__((noinline)) inline int checked(int size) {
  static int largest;
  if (size > 1000) throw TooLarge{size};
  return largest = size > largest ? size : largest;
}

const Shape *shape_of(int kind);
