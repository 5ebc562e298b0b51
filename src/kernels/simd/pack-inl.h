// How the two sides of a matmul become the words that a tile multiplies.
//
// The right side is packed panel after panel, each [word][kPanel]. Columns past the end hold leftovers, which reach
// no result.

constexpr Index kBlockWords = 256;  // of the depth, at most
constexpr Index kBlockColumns = 256;
constexpr Index kThinColumns = 4096;  // of a block with few rows, at most

inline char* element(const Matrices& m, Index batch, Index row, Index column) {
  const Index offset = batch * m.batch_stride + row * m.row_stride + column * m.column_stride;
  return m.dtype == DType::int4 ? static_cast<char*>(m.data) + offset / 2 : advance(m.data, m.dtype, offset);
}

struct Block {
  Index batch, row, rows, column, columns;
};

// A part of the right side, and where it goes.
struct Slab {
  Index batch, k, depth, column, columns;
  float* to;
  Index stride;  // in floats, from one panel or row to the next

  float* in_panel(Index word, Index at) const { return to + at / kPanel * stride + word * kPanel + at % kPanel; }
};

inline void finish_block(const Matmul& p, const Block& block, float* sums, Index stride) {
  for (Index row = 0; row < block.rows; ++row) {
    float* values = sums + row * stride;
    const auto add = [&](const float* each) {
      for (Index at = 0; each != nullptr && at < block.columns; ++at) values[at] += each[block.column + at];
    };
    add(p.inner_bias);
    if (p.row_scales != nullptr) {
      const float scale = p.row_scales[block.batch * p.rows + block.row + row];
      for (Index at = 0; at < block.columns; ++at) values[at] *= scale;
    }
    add(p.bias);
    store_row(values, block.columns, element(p.product, block.batch, block.row + row, block.column), p.product.dtype);
  }
}

// Floats on both sides.
template <typename WordFormat>
struct Plain {
  using Format = WordFormat;
  static constexpr Index kDepth = kBlockWords * Format::kPack;
  static constexpr Index kMoreRows = 0;
  static constexpr Index kRoom = std::max(kLanes, 4) * padded(kBlockWords);  // floats that packing uses

  static Index words(Index depth) { return ceil_div(depth, Format::kPack); }

  static void load_left(const Matmul& p, const Block& block, Index row, Index k, Index depth, float* to) {
    Format::load_words(element(p.left, block.batch, block.row + row, k), p.left.dtype, depth, to);
  }

  static void pack(const Matmul& p, const Slab& s, float* spare) {
    if (p.right.column_stride == 1) {
      float* row = spare + 2 * kBlockColumns + 2 * kLanes;
      for (Index word = 0; word < words(s.depth); ++word) {
        const Index at = word * Format::kPack;
        const char* second = at + 1 < s.depth ? element(p.right, s.batch, s.k + at + 1, s.column) : nullptr;
        load_across<Format>(element(p.right, s.batch, s.k + at, s.column), second, p.right.dtype, s.columns, row,
                            spare);
        for (Index column = 0; column < s.columns; column += kPanel)
          std::memcpy(s.in_panel(word, column), row + column, kPanel * sizeof(float));
      }
      return;
    }
    for (Index column = 0; column < s.columns; column += kLanes) {
      for (Index at = 0; at < std::min<Index>(kLanes, s.columns - column); ++at) {
        if (const Index ahead = s.column + column + at + kLanes; ahead < p.columns)
          prefetch_row(element(p.right, s.batch, s.k, ahead), p.right.dtype, s.depth);
        Format::load_words(element(p.right, s.batch, s.k, s.column + column + at), p.right.dtype, s.depth,
                           spare + at * padded(kBlockWords));
      }
      transpose(spare, padded(kBlockWords), kLanes, words(s.depth), s.in_panel(0, column), kPanel);
    }
  }

  static void multiply(const Product& product, Index rows) { multiply_panel<Format, Finish::add>(product, rows); }
  static void finish(const Matmul& p, const Block& block, float* sums, Index stride) {
    finish_block(p, block, sums, stride);
  }
};
