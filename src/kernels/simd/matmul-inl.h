// Matmul. A task is one block of the product.

constexpr Index kBlockRows = 768;  // enough that packing is a few percent
// Up to here, packing a right side of floats would cost more than the product.
constexpr Index kThinRows = 4;
// The same for a quantised one.
constexpr Index kFewRows = 16;

// A packed slab of the right side, 256 KiB, stays in L2 while the rows pass through L1.
template <typename Sides>
inline void multiply_block(const Matmul& p, const Block& block) {
  constexpr Index kStride = padded(kBlockColumns);
  constexpr Index kLeftStride = padded(kBlockWords);
  constexpr Index kStrip = 2 * kTileRows;
  const Index all_rows = block.rows + Sides::kMoreRows;
  const auto [sums, packed, left, spare] =
      scratch<4>({all_rows * kStride, kBlockWords * kBlockColumns, kStrip * kLeftStride, Sides::kRoom});
  std::fill_n(sums, all_rows * kStride, 0.F);
  for (Index k = 0; k < p.depth; k += Sides::kDepth) {
    const Index depth = std::min(Sides::kDepth, p.depth - k);
    const Slab slab{block.batch, k, depth, block.column, block.columns, packed, kBlockWords * kPanel};
    Sides::pack(p, slab, spare);
    for (Index row = 0; row < all_rows; row += kStrip) {
      const Index rows = std::min(kStrip, all_rows - row);
      for (Index at = 0; at < rows; ++at) Sides::load_left(p, block, row + at, k, depth, left + at * kLeftStride);
      for (Index column = 0, ahead = row + kStrip; column < block.columns; column += kPanel) {
        // The next strip arrives while this one is multiplied.
        for (; ahead < std::min(block.rows, row + kStrip + kStrip * (column + kPanel) / kBlockColumns); ++ahead)
          prefetch_row(element(p.left, block.batch, block.row + ahead, k), p.left.dtype, depth);
        Sides::multiply({left, kLeftStride, 1, slab.in_panel(0, column), kPanel, sums + row * kStride + column, kStride,
                         Sides::words(depth)},
                        rows);
      }
    }
  }
  Sides::finish(p, block, sums, kStride);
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

using Multiply = void (*)(const Matmul&, const Block&);

template <typename Format, int kBits>
constexpr Multiply quantised(bool thin) {
  return thin ? Quantised<Format, kBits>::multiply_few : multiply_block<Quantised<Format, kBits>>;
}

inline Multiply way_to_multiply(const Matmul& p, bool thin) {
  const bool integers = p.left.dtype == DType::int8;
  if (p.right.dtype == DType::int8) return integers ? quantised<Int16Pairs, 8>(thin) : quantised<Fp32, 8>(thin);
  if (p.right.dtype == DType::int4) return integers ? quantised<ByteQuads, 4>(thin) : quantised<Fp32, 4>(thin);
  if (thin) return multiply_thin;
  if constexpr (kFastBf16) {
    if (p.left.dtype == DType::bfloat16 && p.right.dtype == DType::bfloat16) return multiply_block<Plain<Bf16Pairs>>;
  }
  return multiply_block<Plain<Fp32>>;
}

inline void matmul(const Matmul& p, Parallel parallel) {
  if (p.rows == 0 || p.columns == 0) return;
  const bool thin = p.rows <= (p.right.dtype == DType::int8 || p.right.dtype == DType::int4 ? kFewRows : kThinRows);
  const Multiply multiply = way_to_multiply(p, thin);
  // A thin product only streams memory, which goes best in long rows.
  const Index width =
      thin ? round_up(ceil_div(p.columns, std::max<Index>(2, p.columns / (kThinColumns / 2))), kPanel) : kBlockColumns;
  const Index down = ceil_div(p.rows, kBlockRows);
  const Index height = round_up(ceil_div(p.rows, down), kTileRows);
  const Index across = ceil_div(p.columns, width);
  parallel(p.batch * down * across, [&](Index task) {
    const Index row = task / across % down * height;
    const Index column = task % across * width;
    const Block block{task / (across * down), row, std::min(height, p.rows - row), column,
                      std::min(width, p.columns - column)};
    if (block.rows > 0) multiply(p, block);
  });
}
