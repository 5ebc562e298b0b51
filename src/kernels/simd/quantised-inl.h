// Matmul with a right side of int8 or int4.
//
// A slab of it is first gathered, still narrow, into words that each hold one column's next values along the depth.
// Shifts then take those apart into operands: fp32 for a left side of floats, and else the narrowest integers that can
// be multiplied. Operands of several values so have them in the order 0, 2, .., 1, 3, .., which the left side follows.

constexpr Index kUnit = Matmul::kGroupUnit;  // the depth is filled up to a multiple
static_assert(kUnit == ByteQuads::kRun * ByteQuads::kPack);

// Prefetches a block of the right side in the order of memory, `lead` rows or columns ahead of the reading.
class Ahead {
 public:
  Ahead(const Matmul& p, const Block& block, Index k, Index depth, Index lead) {
    const auto bytes = [&](Index row, Index column) {
      return element(p.right, 0, row, column) - element(p.right, 0, 0, 0);
    };
    stride_ = p.right.column_stride == 1 ? bytes(1, 0) : bytes(0, 1);
    length_ = p.right.column_stride == 1 ? bytes(0, block.columns) : bytes(depth, 0);
    start_ = reinterpret_cast<std::uintptr_t>(element(p.right, block.batch, k, block.column)) + lead * stride_;
  }

  template <Index kBytes>
  void fetch() {
    for (Index byte = 0; byte < kBytes; byte += kCacheLine)
      prefetch_to_l2(reinterpret_cast<const char*>(start_ + at_ + byte));  // NOLINT(performance-no-int-to-ptr)
    at_ += kBytes;
    if (at_ < length_) return;
    at_ = 0;
    start_ += stride_;
  }

 private:
  std::uintptr_t start_;  // no pointer, since it goes past the end
  Index stride_, length_, at_ = 0;
};

// kCount vectors, `stride` bytes apart. What is outside of the first `lines` and `bytes` is zeros.
template <int kCount>
[[gnu::always_inline]] inline std::array<Floats, kCount> load_lines(const char* from, Index stride, Index lines,
                                                                    Index bytes) {
  std::array<Floats, kCount> vectors, filled;
  if (lines < kCount || bytes < Index{sizeof(Floats)}) [[unlikely]] {
    filled = {};
    for (Index line = 0; line < std::min<Index>(lines, kCount) && bytes > 0; ++line)
      std::memcpy(&filled[line], from + line * stride, std::min<Index>(bytes, sizeof(Floats)));
    from = reinterpret_cast<const char*>(filled.data());
    stride = sizeof(Floats);
  }
#pragma GCC unroll 16
  for (int line = 0; line < kCount; ++line) vectors[line] = load(from + line * stride);
  return vectors;
}

// Where the depth is contiguous, the words are there already.
template <int kBits>
[[gnu::noinline]] void gather_columns(const Matmul& p, const Slab s) {
  const Index stride = p.right.column_stride * kBits / 8;
  const Index bytes = s.depth * kBits / 8;
  const Index words = round_up(s.depth, kUnit) * kBits / 32;
  for (Index column = 0; column < s.columns; column += kLanes) {
    const char* from = element(p.right, s.batch, s.k, s.column + column);
    const Index lines = s.columns - column;
    float* to = s.to + column;
    for (Index word = 0; word < words; word += kLanes) {
      const Square square = transposed(load_lines<kLanes>(from + 4 * word, stride, lines, bytes - 4 * word));
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes; ++lane) store(std::exchange(to, to + s.stride), square[lane]);
    }
  }
}

// Where columns are, the rows of a word are zipped together.
template <int kBits>
[[gnu::noinline]] void gather_rows(const Matmul& p, const Slab s) {
  constexpr int kRows = 32 / kBits;
  const Index stride = p.right.row_stride * kBits / 8;
  const char* const first = element(p.right, s.batch, s.k, s.column);
  for (Index k = 0; k < round_up(s.depth, kUnit); k += kRows) {
    const char* from = first + std::min(k, s.depth - 1) * stride;
    float* to = s.to + k / kRows * s.stride;
    for (Index bytes = s.columns * kBits / 8; bytes > 0; bytes -= sizeof(Floats), from += sizeof(Floats)) {
      std::array rows = load_lines<kRows>(from, stride, s.depth - k, bytes);
#pragma GCC unroll 4
      for (int row = 0; kBits == 4 && row < kRows; row += 2) {
        // Two rows of nibbles become one of bytes, in two vectors.
        const Words swapped = (Words(rows[row]) >> 4U ^ Words(rows[row + 1])) & 0x0f0f0f0fU;
        const auto [a, b] =
            zip<Bytes>(Floats(Words(rows[row]) ^ swapped << 4U), Floats(Words(rows[row + 1]) ^ swapped));
        rows[row] = a;
        rows[row + 1] = b;
      }
      constexpr int kHalves = kRows / 4;
      std::array<Floats, kRows> words;
#pragma GCC unroll 2
      for (int half = 0; half < kHalves; ++half) {
        const auto [a, b] = zip<Bytes>(rows[half], rows[kHalves + half]);
        const auto [c, d] = zip<Bytes>(rows[2 * kHalves + half], rows[3 * kHalves + half]);
        const std::array zipped{zip<Shorts>(a, c), zip<Shorts>(b, d)};
        for (int at = 0; at < 4; ++at) words[4 * half + at] = zipped[at / 2][at % 2];
      }
      words = transposed<2>(words);
#pragma GCC unroll 8
      for (int at = 0; at < kRows; ++at, to += kLanes) store(to, words[at]);
    }
  }
}

// The scales of some groups and columns in fp32, and their offsets times those.
class Factors {
 public:
  static constexpr Index size(Index depth, Index columns) { return 2 * (depth / kUnit) * padded(columns); }

  Factors(const Matmul& p, float* room) : p_(p), room_(room) {}

  void cover(Index k, Index depth, Index column, Index columns) {
    const std::array wanted{group_at(k), group_at(k + depth - 1), column};
    in_first = p_.group == 0 ? p_.depth : (wanted[0] + 1) * p_.group - k;
    if (std::exchange(covered_, wanted) == wanted) return;
    stride = padded(columns);
    float* scales = room_;
    for (Index group = wanted[0]; group <= wanted[1]; ++group, scales += 2 * stride) {
      const auto read = [&](const Matrices& m, float otherwise, float* to) {
        if (m.data != nullptr) return load_row(element(m, 0, group, column), m.dtype, columns, to);
        std::fill_n(to, stride, otherwise);
      };
      float* shifts = scales + stride;
      read(p_.scales, 1, scales);
      if (p_.left.dtype == DType::int8) continue;
      read(p_.offsets, 0, shifts);
      for (Index at = 0; at < columns; at += kLanes) store(shifts + at, load(shifts + at) * load(scales + at));
    }
  }

  // Of the first group. The shifts, and then the next group, are each a stride on.
  const float* scales(Index column) const { return room_ + column - covered_[2]; }
  Index stride = 0;
  Index in_first = 0;  // how much of the depth is left in that group

 private:
  Index group_at(Index k) const { return p_.group == 0 ? 0 : k / p_.group; }

  const Matmul& p_;
  float* room_;
  std::array<Index, 3> covered_{-1};
};

template <typename Format, int kBits>
class Quantised {
 public:
  static constexpr int kPack = Format::kPack;
  static constexpr bool kInRuns = std::is_same_v<Format, ByteQuads>;
  static constexpr Index kDepth = kInRuns ? 768 : kBlockWords * kPack;
  // Bytes of the left side must be unsigned. One more row holds what that adds, and is subtracted from the others.
  static constexpr int kMoreRows = kInRuns ? 1 : 0;
  static constexpr Index kGathered = kDepth * kBits / 32 * padded(kBlockColumns);  // floats
  static constexpr Index kRoom = kGathered + Factors::size(kDepth, kBlockColumns);

  static Index words(Index depth) { return round_up(depth, kUnit) / kPack; }

  static void load_left(const Matmul& p, const Block& block, Index row, Index k, Index depth, float* to) {
    const char* from = element(p.left, block.batch, block.row + std::min(row, block.rows - 1), k);
    std::fill(to + depth / kPack, to + words(depth), 0.F);
    if constexpr (kPack == 1) {
      load_row(from, p.left.dtype, depth, to);
    } else {
      using Slot = std::conditional_t<kInRuns, std::uint8_t, std::int16_t>;
      const auto value = [&, offset = p.left_offset, more = row == block.rows](Index at) {
        return static_cast<Slot>((more ? -offset : static_cast<std::int8_t>(from[at])) + (kInRuns ? 128 : offset));
      };
      for (Index first = 0; first < depth; first += kUnit) {
        std::array<Slot, kUnit> slots{}, ordered;
        if (first + kUnit <= depth) {
          for (Index at = 0; at < kUnit; ++at) slots[at] = value(first + at);
        } else {
          for (Index at = 0; at < depth - first; ++at) slots[at] = value(first + at);
        }
        for (Index at = 0; at < kUnit; at += 2 * kPack) {
          for (Index each = 0; each < 2 * kPack; ++each)
            ordered[at + each] = slots[at + each % kPack * 2 + each / kPack];
        }
        store(to + first / kPack, ordered);
      }
    }
  }

  // For many rows, the operands are kept. A run of them is followed by its scales.
  static void pack(const Matmul& p, const Slab& slab, float* room) {
    const Slab gathered{slab.batch, slab.k, slab.depth, slab.column, slab.columns, room, padded(kBlockColumns)};
    gather(p, gathered);
    Factors factors(p, room + kGathered);
    factors.cover(slab.k, slab.depth, slab.column, slab.columns);
    Ahead ahead(p, {slab.batch, 0, 0, slab.column, slab.columns}, std::min(slab.k + kDepth, p.depth - 1), kDepth, 0);
    for (Index column = 0; column < slab.columns; column += kLanes) {
      float* to = slab.in_panel(0, column);
      const auto keep = [&](Floats operand) { store(std::exchange(to, to + kPanel), operand); };
      each_operand(
          p, gathered, column, factors, &ahead,
          [&](Floats operand, int /*step*/, Floats scale, Floats shift) {
            keep(kPack == 1 ? operand * scale + shift : operand);
          },
          [&](Floats scale, Floats /*shift*/) {
            if (kInRuns) keep(scale);
          });
    }
  }

  static void multiply(const Product& product, Index rows) {
    multiply_panel<Format, kInRuns ? Finish::add_runs : Finish::add>(product, rows);
  }

  // For a few, they go straight to the multipliers. The slabs, of 8 KiB with AVX2, stay in L1 and come in the order
  // of memory.
  static void multiply_few(const Matmul& p, const Block& block) {
    const bool by_rows = p.right.column_stride == 1;
    const Index deep = by_rows ? 256 / kBits : kPiece;
    const Index wide = by_rows ? 2048 / kBits : kPanel;
    const Index rows = block.rows + kMoreRows;
    const Index piece = (rows + 3) * kLeftStride;  // a tile may have up to three rows too many
    const Index gathered_stride = by_rows ? padded(wide) : wide;
    const auto [sums, left, gathered, room] =
        scratch<4>({(rows + 3) * kSumStride, ceil_div(p.depth, kPiece) * piece, deep * kBits / 32 * gathered_stride,
                    Factors::size(deep, by_rows ? block.columns : wide)});
    for (Index row = 0; row < rows + 3; ++row) {
      std::fill_n(sums + row * kSumStride, padded(block.columns), 0.F);
      for (Index k = 0; k < p.depth; k += kPiece)
        load_piece(p, block, std::min(row, rows - 1), k, left + k / kPiece * piece + row * kLeftStride);
    }
    Factors factors(p, room);
    Ahead ahead(p, block, 0, p.depth, by_rows ? deep : wide);
    const Index down = ceil_div(p.depth, deep);
    const Index across = ceil_div(block.columns, wide);
    for (Index index = 0; index < down * across; ++index) {
      const Index k = (by_rows ? index / across : index % down) * deep;
      const Index first = (by_rows ? index % across : index / down) * wide;
      const Slab slab{block.batch,
                      k,
                      std::min(deep, p.depth - k),
                      block.column + first,
                      std::min(wide, block.columns - first),
                      gathered,
                      gathered_stride};
      gather(p, slab);
      factors.cover(k, slab.depth, by_rows ? block.column : slab.column, by_rows ? block.columns : slab.columns);
      for (Index row = 0; row < rows; row += 8 + kMoreRows) {
        const Index count = rows - row - kMoreRows;
        const auto tile = count > 4   ? multiply_tile<8 + kMoreRows>
                          : count > 2 ? multiply_tile<4 + kMoreRows>
                          : count > 1 ? multiply_tile<2 + kMoreRows>
                                      : multiply_tile<1 + kMoreRows>;
        tile(p, slab, factors, row == 0 ? &ahead : nullptr, left + k / kPiece * piece + row * kLeftStride,
             sums + row * kSumStride + first);
      }
    }
    finish(p, block, sums, kSumStride);
  }

  static void finish(const Matmul& p, const Block& block, float* sums, Index stride) {
    for (Index row = 0; row < block.rows && kPack > 1; ++row) {
      for (Index at = 0; at < block.columns; at += kLanes) {
        float* values = sums + row * stride + at;
        store(values, kInRuns ? load(values) - load(sums + block.rows * stride + at)
                              : scaled(p, load<Words>(values), block.column + at));
      }
    }
    finish_block(p, block, sums, stride);
  }

 private:
  // With strides that are constants, a tile needs no register for each row. The left side so comes in pieces of the
  // depth; one of floats is followed by the sum of each unit, which is what the offsets are multiplied by.
  static constexpr Index kPiece = 4096 / kBits;
  static constexpr Index kLeftStride = padded(kPiece / kPack + kPiece / kUnit);
  static constexpr Index kSumStride = padded(kThinColumns);
  // A value becomes a float from the top of its word, which makes it so many times too large.
  static constexpr float kExcess = kPack == 1 ? 1 << (32 - kBits) : 1;

  static void load_piece(const Matmul& p, const Block& block, Index row, Index k, float* to) {
    const Index depth = std::min(kPiece, p.depth - k);
    load_left(p, block, row, k, depth, to);
    for (Index at = 0; kPack == 1 && at < depth; at += kUnit) {
      Floats total{};
      for (Index lane = 0; lane < kUnit; lane += kLanes) total += load(to + at + lane);
      to[kPiece + at / kUnit] = sum(total);
    }
  }

  static void gather(const Matmul& p, const Slab& slab) {
    p.right.column_stride == 1 ? gather_rows<kBits>(p, slab) : gather_columns<kBits>(p, slab);
  }

  static Floats scaled(const Matmul& p, Words sums, Index column) {
    if (p.integer_bias != nullptr)
      sums +=
          Words(load_some<DType::float32>(reinterpret_cast<const char*>(p.integer_bias + column), p.columns - column));
    if (p.product.dtype == DType::int32) return Floats(sums);
    Floats scales = splat(1);
    if (p.scales.data != nullptr)
      load_row(element(p.scales, 0, 0, column), p.scales.dtype, std::min<Index>(kLanes, p.columns - column),
               reinterpret_cast<float*>(&scales));
    return to_floats(Ints(sums)) * scales;
  }

  [[gnu::always_inline]] static Floats operand(Words word, int field) {
    if constexpr (kPack == 1) {
      return to_floats(Ints(word << (32 - kBits * (field + 1)) & (field == 0 ? ~0U : ~0U << (32 - kBits))));
    } else if constexpr (kPack == 2) {
      return Floats(Shorts(word << (8 - 8 * field)) >> 8);
    } else {
      return Floats(Bytes((word ^ 0x88888888U) >> 4 * field & 0x0f0f0f0fU) - 8);
    }
  }

  // Calls use(operand, step, scale, shift) along the depth of kLanes columns, and end_unit(scale, shift).
  [[gnu::always_inline]] static void each_operand(const Matmul& p, const Slab& s, Index column, const Factors& factors,
                                                  Ahead* ahead, auto use, auto end_unit) {
    constexpr int kFields = 32 / kBits / kPack;
    constexpr int kUnrolled = 8;  // whole words, and no more than a unit
    const float* words = s.to + column;
    const float* scales = factors.scales(s.column + column);
    const Index stride = s.stride;
    for (Index rest = s.depth, in_group = factors.in_first; rest > 0; rest -= kUnit, in_group -= kUnit) {
      if (in_group == 0) {
        in_group = p.group;
        scales += 2 * factors.stride;
      }
      if (ahead != nullptr) ahead->fetch<kUnit * kBits / 8 * kLanes>();
      const Floats scale = load(scales) * (1 / kExcess);
      const Floats shift = load(scales + factors.stride);
#pragma GCC unroll 1
      for (int first = 0; first < kUnit / kPack; first += kUnrolled) {
#pragma GCC unroll 8
        for (int step = 0; step < kUnrolled; ++step) {
          use(pinned(operand(load<Words>(words), step % kFields)), step, scale, shift);
          if ((step + 1) % kFields == 0) words += stride;
        }
      }
      end_unit(scale, shift);
    }
  }

  template <int kRows>
  [[gnu::flatten, gnu::noinline]] static void multiply_tile(const Matmul& p, const Slab slab, const Factors factors,
                                                            Ahead* ahead, const float* left, float* sums) {
    constexpr int kWays = kPack == 1 ? std::min(4, 8 / kRows) : 1;  // sets of sums, which take turns so as not to wait
    for (Index column = 0; column < slab.columns; column += kLanes, sums += kLanes) {
      std::array<Floats, kRows * kWays> parts{};
      const float* values = left + slab.k % kPiece / kPack;
      const float* totals = left + kPiece + slab.k % kPiece / kUnit;
      const auto use = [&](Floats operand, int step, Floats /*scale*/, Floats /*shift*/) {
#pragma GCC unroll 16
        for (int row = 0; row < kRows; ++row) {
          Floats& part = parts[step % kWays * kRows + row];
          part = Format::dot(part, splat_word(values + row * kLeftStride), operand);
        }
        ++values;
      };
      const auto add = [&](Floats scale, Floats shift) {
#pragma GCC unroll 16
        for (int row = 0; row < kRows; ++row) {
          Floats part = parts[row];
          for (int way = 1; way < kWays; ++way) part += parts[way * kRows + row];
          float* to = sums + row * kSumStride;
          if constexpr (kPack == 1) store(to, load(to) + (part * scale + shift * totals[row * kLeftStride]));
          if constexpr (kPack == 2) store(to, Format::add(load(to), part));
          if constexpr (kInRuns) store(to, load(to) + Format::total(part) * scale);
        }
        parts = {};
        ++totals;
      };
      each_operand(p, slab, column, factors, ahead, use, add);
    }
  }
};
