// Matmul. A task is one block of the product; its operands are widened as they are packed.

// A packed block of the right side, 256 KiB, stays in L2 while the rows pass through L1.
constexpr Index kBlockDepth = 256;  // words
constexpr Index kBlockColumns = 256;
constexpr Index kBlockRows = 768;  // enough that packing is a few percent
// Up to here, packing the right side would cost more than the product.
constexpr Index kThinRows = 4;

inline char* element(const Matrices& m, Index batch, Index row, Index column) {
  return advance(m.data, m.dtype, batch * m.batch_stride + row * m.row_stride + column * m.column_stride);
}

struct Block {
  Index batch, row, rows, column, columns;
};

inline void finish_block(const Matmul& p, const Block& block, float* sums, Index stride) {
  for (Index row = 0; row < block.rows; ++row) {
    float* values = sums + row * stride;
    if (p.bias != nullptr) {
      for (Index at = 0; at < block.columns; ++at) values[at] += p.bias[block.column + at];
    }
    store_row(values, block.columns, element(p.product, block.batch, block.row + row, block.column), p.product.dtype);
  }
}

// Panel after panel, each [word][kPanel]. Columns past the end hold leftovers, which reach no result.
template <typename Format>
inline void pack_right(const Matmul& p, const Block& block, Index k, Index depth, float* packed, float* spare) {
  const Index words = ceil_div(depth, Format::kPack);
  if (p.right.column_stride == 1) {
    float* row = spare + 2 * kBlockColumns + 2 * kLanes;
    for (Index word = 0; word < words; ++word) {
      const Index at = word * Format::kPack;
      const char* second = at + 1 < depth ? element(p.right, block.batch, k + at + 1, block.column) : nullptr;
      load_across<Format>(element(p.right, block.batch, k + at, block.column), second, p.right.dtype, block.columns,
                          row, spare);
      for (Index column = 0; column < block.columns; column += kPanel) {
        std::memcpy(packed + column * kBlockDepth + word * kPanel, row + column, kPanel * sizeof(float));
      }
    }
    return;
  }
  for (Index column = 0; column < block.columns; column += kLanes) {
    for (Index at = 0; at < std::min<Index>(kLanes, block.columns - column); ++at) {
      if (const Index ahead = block.column + column + at + kLanes; ahead < p.columns)
        prefetch_row(element(p.right, block.batch, k, ahead), p.right.dtype, depth);
      Format::load_words(element(p.right, block.batch, k, block.column + column + at), p.right.dtype, depth,
                         spare + at * padded(kBlockDepth));
    }
    transpose(spare, padded(kBlockDepth), kLanes, words,
              packed + (column - column % kPanel) * kBlockDepth + column % kPanel, kPanel);
  }
}

template <typename Format>
inline void multiply_block(const Matmul& p, const Block& block) {
  constexpr Index kStride = padded(kBlockColumns);
  constexpr Index kLeftStride = padded(kBlockDepth);
  constexpr Index kStrip = 2 * kTileRows;
  const auto [sums, packed, left, spare] = scratch<4>(
      {block.rows * kStride, kBlockDepth * kBlockColumns, kStrip * kLeftStride, std::max(kLanes, 4) * kLeftStride});
  if (p.depth == 0) std::fill_n(sums, block.rows * kStride, 0.F);
  for (Index k = 0; k < p.depth; k += kBlockDepth * Format::kPack) {
    const Index depth = std::min(kBlockDepth * Format::kPack, p.depth - k);
    pack_right<Format>(p, block, k, depth, packed, spare);
    for (Index row = 0; row < block.rows; row += kStrip) {
      const Index rows = std::min(kStrip, block.rows - row);
      for (Index at = 0; at < rows; ++at) {
        Format::load_words(element(p.left, block.batch, block.row + row + at, k), p.left.dtype, depth,
                           left + at * kLeftStride);
      }
      for (Index column = 0, ahead = row + kStrip; column < block.columns; column += kPanel) {
        // The next strip arrives while this one is multiplied.
        for (; ahead < std::min(block.rows, row + kStrip + kStrip * (column + kPanel) / kBlockColumns); ++ahead)
          prefetch_row(element(p.left, block.batch, block.row + ahead, k), p.left.dtype, depth);
        const Product product{left,    kLeftStride,
                              1,       packed + column * kBlockDepth,
                              kPanel,  sums + row * kStride + column,
                              kStride, ceil_div(depth, Format::kPack)};
        k == 0 ? multiply_panel<Format, Finish::assign>(product, rows)
               : multiply_panel<Format, Finish::add>(product, rows);
      }
    }
  }
  finish_block(p, block, sums, kStride);
}

// Rows of the right side are contiguous: a few at a time are scaled and added.
template <DType kType>
inline void thin_by_rows(const Matmul& p, const Block& block, const float* left, Index left_stride, float* sums,
                         Index stride) {
  constexpr Index kLines = 4;
  std::fill_n(sums, block.rows * stride, 0.F);
  for (Index k = 0; k < p.depth; k += kLines) {
    std::array<const char*, kLines> lines{};
    for (Index line = 0; line < kLines; ++line)
      lines[line] = element(p.right, block.batch, std::min(k + line, p.depth - 1), block.column);
    const Index count = std::min(kLines, p.depth - k);
    for (Index row = 0; row < block.rows; ++row) {
      const float* factors = left + row * left_stride + k;
      float* to = sums + row * stride;
      Index at = 0;
      if (count == kLines) {
        const std::array<Floats, kLines> f{splat(factors[0]), splat(factors[1]), splat(factors[2]), splat(factors[3])};
        for (const Index whole = block.columns - kLanes; at <= whole; at += kLanes) {
          Floats part = load_as<kType>(lines[0] + at * bytes_of(kType)) * f[0];
#pragma GCC unroll 4
          for (Index line = 1; line < kLines; ++line)
            part += load_as<kType>(lines[line] + at * bytes_of(kType)) * f[line];
          store(to + at, load(to + at) + part);
        }
      }
      for (; at < block.columns; at += kLanes) {
        for (Index line = 0; line < count; ++line) {
          store(to + at, load(to + at) +
                             load_some<kType>(lines[line] + at * bytes_of(kType), block.columns - at) * factors[line]);
        }
      }
    }
  }
}

// Columns of the right side are contiguous: each gives one dot product.
template <DType kType>
inline void thin_by_columns(const Matmul& p, const Block& block, const float* left, Index left_stride, float* sums,
                            Index stride) {
  constexpr Index kLines = 4;
  for (Index column = 0; column < block.columns; column += kLines) {
    std::array<const char*, kLines> lines{};
    for (Index line = 0; line < kLines; ++line) {
      lines[line] = element(p.right, block.batch, 0, block.column + std::min(column + line, block.columns - 1));
    }
    for (Index row = 0; row < block.rows; ++row) {
      const float* values = left + row * left_stride;
      std::array<Floats, kLines> dots{};
      Index k = 0;
      for (; k + kLanes <= p.depth; k += kLanes) {
#pragma GCC unroll 4
        for (Index line = 0; line < kLines; ++line)
          dots[line] += load_as<kType>(lines[line] + k * bytes_of(kType)) * load(values + k);
      }
#pragma GCC unroll 4
      for (Index line = 0; line < kLines; ++line) {
        const Floats rest = k < p.depth
                                ? load_some<kType>(lines[line] + k * bytes_of(kType), p.depth - k) * load(values + k)
                                : Floats{};
        sums[row * stride + column + line] = sum(dots[line] + rest);
      }
    }
  }
}

inline void multiply_thin(const Matmul& p, const Block& block) {
  const Index left_stride = padded(p.depth);
  const Index stride = padded(block.columns);
  const auto parts = scratch<2>({block.rows * left_stride, block.rows * stride});
  float* left = parts[0];
  float* sums = parts[1];
  for (Index row = 0; row < block.rows; ++row)
    load_row(element(p.left, block.batch, row, 0), p.left.dtype, p.depth, left + row * left_stride);
  with_dtype(p.right.dtype, [&]<DType kType>() {
    (p.right.column_stride == 1 ? thin_by_rows<kType> : thin_by_columns<kType>)(p, block, left, left_stride, sums,
                                                                                stride);
  });
  finish_block(p, block, sums, stride);
}

inline void matmul(const Matmul& p, Parallel parallel) {
  if (p.rows == 0 || p.columns == 0) return;
  const bool integers = p.left.dtype == DType::int8;
  const bool thin = !integers && p.rows <= kThinRows;
  // A thin product only streams memory, which goes best in long rows.
  const Index width =
      thin ? round_up(ceil_div(p.columns, std::max<Index>(2, p.columns / 2048)), kPanel) : kBlockColumns;
  const Index down = ceil_div(p.rows, kBlockRows);
  const Index height = round_up(ceil_div(p.rows, down), kTileRows);
  const Index across = ceil_div(p.columns, width);
  parallel(p.batch * down * across, [&](Index task) {
    const Index row = task / across % down * height;
    const Index column = task % across * width;
    const Block block{task / (across * down), row, std::min(height, p.rows - row), column,
                      std::min(width, p.columns - column)};
    if (block.rows <= 0) return;
    if (thin) return multiply_thin(p, block);
    if (integers) return multiply_block<Int16Pairs>(p, block);
    if constexpr (kFastBf16) {
      if (p.left.dtype == DType::bfloat16 && p.right.dtype == DType::bfloat16)
        return multiply_block<Bf16Pairs>(p, block);
    }
    multiply_block<Fp32>(p, block);
  });
}
