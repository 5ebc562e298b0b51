// The register-tiled product under every matmul and attention.
//
// Operands are 32-bit words, kept in float buffers: one fp32, or two or four values along the depth for
// the instructions that multiply so many.

constexpr Index kTileRows = 6;
constexpr Index kPanel = kTileVectors * kLanes;  // columns of a tile

struct Fp32 {
  static constexpr Index kPack = 1;
  static Floats dot(Floats sums, Floats a, Floats b) { return multiply_add(sums, a, b); }
  static Floats add(Floats a, Floats b) { return a + b; }
  static void load_words(const char* from, DType dtype, Index count, float* to) { load_row(from, dtype, count, to); }
};

struct Bf16Pairs {
  static constexpr Index kPack = 2;
  static Floats dot(Floats sums, Floats a, Floats b) { return dot_bf16(sums, Words(a), Words(b)); }
  static Floats add(Floats a, Floats b) { return a + b; }
  static void load_words(const char* from, DType /*dtype*/, Index count, float* to) {
    store(to + (count - 1) / (2 * kLanes) * kLanes, Floats{});
    std::memcpy(to, from, 2 * count);
  }
};

// int8 widened to int16; the sums are int32.
struct Int16Pairs {
  static constexpr Index kPack = 2;
  static Floats dot(Floats sums, Floats a, Floats b) { return pinned(Floats(dot_int16(Ints(sums), Ints(a), Ints(b)))); }
  static Floats add(Floats a, Floats b) { return Floats(Words(a) + Words(b)); }
};

// Unsigned bytes by int4 widened to bytes. The sums are pairs of int16, which hold a run of words.
struct ByteQuads {
  static constexpr Index kPack = 4;
  static constexpr Index kRun = 8;  // 8 x 2 x 255 x 8 < 2^15
  static Floats dot(Floats sums, Floats a, Floats b) { return pinned(Floats(dot_bytes(Ints(sums), Ints(a), Ints(b)))); }
  static Floats total(Floats sums) { return to_floats(dot_int16(Ints{}, Ints(sums), Ints{} + 0x10001)); }
};

// One row of words across the depth, from kPack rows of elements. `second` is null past the end.
// `spare` has room for two rows.
template <typename Format>
inline void load_across(const char* first, const char* second, DType dtype, Index count, float* to, float* spare) {
  if constexpr (Format::kPack == 1) {
    load_row(first, dtype, count, to);
  } else {
    float* high = spare + round_up(count, kLanes);
    Format::load_words(first, dtype, count, spare);
    if (second != nullptr) Format::load_words(second, dtype, count, high);
    for (Index at = 0; at < count; at += kLanes) {
      const Words upper = second != nullptr ? widen_bits(load<Halves>(high + at / 2)) << 16U : Words{};
      store(to + at, widen_bits(load<Halves>(spare + at / 2)) | upper);
    }
  }
}

// c = a @ b, for a panel of columns. Element (row, k) of a is a[row * a_row + k * a_step].
struct Product {
  const float* a;
  Index a_row;
  Index a_step;
  const float* b;
  Index b_step;
  float* c;
  Index c_row;
  Index depth;  // in words
};

enum class Finish : std::uint8_t {
  assign,
  assign_scaled,  // by factors[0]
  add,
  add_rescaled,  // to c times the factor of its column
  add_runs,      // each times the row of b that follows it
};

template <typename Format, Finish kFinish, int kRows>
[[gnu::always_inline]] inline void multiply_run(const Product& p, Index first_row, const float* factors) {
  std::array<std::array<Floats, kTileVectors>, kRows> sums{};
  const float* a = p.a + first_row * p.a_row;
  const float* b = p.b;
  const Index a_row = p.a_row;
  const Index a_step = p.a_step;
  const Index b_step = p.b_step;
#pragma GCC unroll 4
  for (Index k = p.depth; k > 0; --k, a += a_step, b += b_step) {
    std::array<Floats, kTileVectors> columns;
#pragma GCC unroll 4
    for (int part = 0; part < kTileVectors; ++part) columns[part] = load(b + part * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const Floats value = splat_word(a + row * a_row);
#pragma GCC unroll 4
      for (int part = 0; part < kTileVectors; ++part)
        sums[row][part] = Format::dot(sums[row][part], value, columns[part]);
    }
  }
  float* c = p.c + first_row * p.c_row;
  const Index c_row = p.c_row;
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int part = 0; part < kTileVectors; ++part) {
      float* to = c + row * c_row + part * kLanes;
      Floats value = sums[row][part];
      if constexpr (kFinish == Finish::assign_scaled) value *= factors[0];
      if constexpr (kFinish == Finish::add) value = Format::add(load(to), value);
      if constexpr (kFinish == Finish::add_rescaled) value += load(to) * load(factors + part * kLanes);
      if constexpr (kFinish == Finish::add_runs) value = load(to) + Format::total(value) * load(b + part * kLanes);
      store(to, value);
    }
  }
}

template <typename Format, Finish kFinish, int kRows>
inline void multiply_tile(const Product& p, Index first_row, const float* factors) {
  if constexpr (kFinish == Finish::add_runs) {
    Product run{p.a, p.a_row, 1, p.b, kPanel, p.c, p.c_row, Format::kRun};
    for (Index k = p.depth; k > 0; k -= Format::kRun, run.a += Format::kRun, run.b += (Format::kRun + 1) * kPanel)
      multiply_run<Format, kFinish, kRows>(run, first_row, factors);
  } else {
    multiply_run<Format, kFinish, kRows>(p, first_row, factors);
  }
}

template <typename Format, Finish kFinish>
[[gnu::noinline]] void multiply_panel(const Product& p, Index rows, const float* factors = nullptr) {
  Index row = 0;
  // Two tiles of four keep the multipliers busier than one of six and one of two.
  for (; rows - row >= kTileRows && rows - row != 8; row += kTileRows)
    multiply_tile<Format, kFinish, kTileRows>(p, row, factors);
  for (; rows - row >= 4; row += 4) multiply_tile<Format, kFinish, 4>(p, row, factors);
  for (; rows - row >= 2; row += 2) multiply_tile<Format, kFinish, 2>(p, row, factors);
  if (row < rows) multiply_tile<Format, kFinish, 1>(p, row, factors);
}

// The same over several panels of a row-major b and c.
template <Finish kFinish>
inline void multiply(Product p, Index rows, Index columns, const float* factors = nullptr) {
  for (Index column = 0; column < columns; column += kPanel, p.b += kPanel, p.c += kPanel) {
    multiply_panel<Fp32, kFinish>(p, rows, factors);
  }
}
