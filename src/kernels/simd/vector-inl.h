// Vectors: loads and stores in any floating type, exp, and transposition.

using Index = std::int64_t;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

constexpr Index ceil_div(Index value, Index unit) { return (value + unit - 1) / unit; }
constexpr Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

template <typename Vector = Floats>
inline Vector load(const void* from) {
  Vector value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

template <typename Vector>
inline void store(void* to, Vector value) {
  std::memcpy(to, &value, sizeof(value));
}

// The lanes of `a`, and from there on of `b`, that these numbers name.
template <int... kLane, typename Vector>
[[gnu::always_inline]] inline Vector shuffle(Vector a, Vector b) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, kLane...);
#else  // g++ 11
  return __builtin_shuffle(a, b, decltype(a < b){kLane...});
#endif
}

inline Floats splat(float value) { return value - Floats{}; }
inline Floats splat_word(const float* from) { return Floats(load<std::uint32_t>(from) + Words{}); }
inline Floats larger(Floats a, Floats b) { return a > b ? a : b; }

inline float sum(Floats values) {
  for (int width = kLanes / 2; width > 0; width /= 2) {
    for (int lane = 0; lane < width; ++lane) values[lane] += values[lane + width];
  }
  return values[0];
}

inline float largest(Floats values) {
  float found = values[0];
  for (int lane = 1; lane < kLanes; ++lane) found = std::max(found, values[lane]);
  return found;
}

// In each lane, the largest of those that are a multiple of kStep away.
template <int kStep, int... kLane>
inline Floats largest_every(Floats values, std::integer_sequence<int, kLane...> lanes) {
  if constexpr (kStep < kLanes)
    return largest_every<2 * kStep>(larger(values, shuffle<(kLane ^ kStep)...>(values, values)), lanes);
  return values;
}

// To the nearest integer, ties to even, which is then also in the low bits of `shifted`.
constexpr float kRounder = 0x1.8p23F;

// Within about one unit in the last place, for x up to 88. Below -87 it gives 0.
inline Floats exp(Floats x) {
  constexpr float kBiased = kRounder + 127;  // leaves the exponent of 2^n in the low bits
  const Floats shifted = x * 1.44269504F + kBiased;
  const Floats n = shifted - kBiased;
  const Floats r = x - n * 0.693359375F + n * 2.12194440e-4F;
  Floats p = r * 1.3836846e-3F + 8.3748158e-3F;
  p = p * r + 4.1668225e-2F;
  p = p * r + 1.6666420e-1F;
  p = p * r + 4.9999992e-1F;
  p = p * r + 1.0F;
  p = p * r + 1.0F;
  return x < -87.0F ? Floats{} : p * Floats(Words(shifted) << 23U);
}

// In the high half of each word.
inline Words round_to_bf16(Floats values) {
  const Words bits = Words(values);
  return (bits & 0x7fffffffU) > 0x7f800000U ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16U & 1U);
}

constexpr Index bytes_of(DType dtype) {
  return dtype == DType::int8 ? 1 : dtype == DType::float16 || dtype == DType::bfloat16 ? 2 : 4;
}

inline char* advance(void* data, DType dtype, Index elements) {
  return static_cast<char*>(data) + elements * bytes_of(dtype);
}

constexpr Index kCacheLine = 64;

[[gnu::always_inline]] inline void prefetch_to_l2(const char* line) { __builtin_prefetch(line, 0, 2); }

// For rows that are too short and too far apart for the CPU to foresee.
inline void prefetch_row(const char* from, DType dtype, Index count) {
  for (Index byte = 0; byte < count * bytes_of(dtype); byte += kCacheLine) prefetch_to_l2(from + byte);
}

template <DType kType>
inline Floats load_as(const char* from) {
  if constexpr (kType == DType::float16) return from_fp16(load<Halves>(from));
  if constexpr (kType == DType::bfloat16) return Floats(widen_bits(load<Halves>(from)) << 16U);
  if constexpr (kType == DType::float32) return load(from);
}

template <DType kType>
inline void store_as(char* to, Floats values) {
  if constexpr (kType == DType::float16) store(to, to_fp16(values));
  if constexpr (kType == DType::bfloat16) store(to, __builtin_convertvector(round_to_bf16(values) >> 16U, Halves));
  if constexpr (kType == DType::float32) store(to, values);
}

// Calls visit.template operator()<dtype>(); anything but the half types is moved as fp32 is.
template <typename Visit>
inline void with_dtype(DType dtype, Visit visit) {
  if (dtype == DType::float16) return visit.template operator()<DType::float16>();
  if (dtype == DType::bfloat16) return visit.template operator()<DType::bfloat16>();
  visit.template operator()<DType::float32>();
}

// The last vector is filled up with zeros.
template <DType kType>
inline Floats load_some(const char* from, Index count) {
  if (count >= kLanes) return load_as<kType>(from);
  std::array<char, sizeof(Floats)> padded{};
  std::memcpy(padded.data(), from, count * bytes_of(kType));
  return load_as<kType>(padded.data());
}

// Writes whole vectors, the last filled up with zeros.
inline void load_row(const char* from, DType dtype, Index count, float* to) {
  with_dtype(dtype, [=]<DType kType>() {
    Index at = 0;
#pragma GCC unroll 4
    for (; at + kLanes <= count; at += kLanes) store(to + at, load_as<kType>(from + at * bytes_of(kType)));
    if (at < count) store(to + at, load_some<kType>(from + at * bytes_of(kType), count - at));
  });
}

// Reads whole vectors, and writes exactly `count` elements.
inline void store_row(const float* from, Index count, char* to, DType dtype) {
  with_dtype(dtype, [=]<DType kType>() {
    Index at = 0;
    for (; at + kLanes <= count; at += kLanes) store_as<kType>(to + at * bytes_of(kType), load(from + at));
    if (at == count) return;
    std::array<char, sizeof(Floats)> last{};
    store_as<kType>(last.data(), load(from + at));
    std::memcpy(to + at * bytes_of(kType), last.data(), (count - at) * bytes_of(kType));
  });
}

using Square = std::array<Floats, kLanes>;

// Swaps the off-diagonal blocks of size kBlock, then those within each block.
template <int kBlock = kLanes / 2, int... kLane>
[[gnu::always_inline]] inline void transpose(Square& rows, std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row) {
    if ((row & kBlock) != 0) continue;
    const Floats a = rows[row];
    const Floats b = rows[row + kBlock];
    rows[row] = shuffle<((kLane & kBlock) != 0 ? kLanes + kLane - kBlock : kLane)...>(a, b);
    rows[row + kBlock] = shuffle<((kLane & kBlock) != 0 ? kLanes + kLane : kLane + kBlock)...>(a, b);
  }
  if constexpr (kBlock > 1) transpose<kBlock / 2>(rows, lanes);
}

// Lane i is the sum of vector i. Each round folds two vectors into one, as a transposition would pair them.
template <int kBlock = kLanes / 2, int... kLane>
[[gnu::always_inline]] inline Floats sums_of(Square& vectors, std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 8
  for (int at = 0; at < kBlock; ++at) {
    const Floats a = vectors[at];
    const Floats b = vectors[at + kBlock];
    vectors[at] = shuffle<((kLane & kBlock) != 0 ? kLanes + kLane : kLane)...>(a, b) +
                  shuffle<((kLane & kBlock) != 0 ? kLanes + kLane - kBlock : kLane + kBlock)...>(a, b);
  }
  if constexpr (kBlock > 1) return sums_of<kBlock / 2>(vectors, lanes);
  return vectors[0];
}

// Both sizes are rounded up to whole vectors.
inline void transpose(const float* from, Index from_stride, Index rows, Index columns, float* to, Index to_stride) {
  for (Index row = 0; row < rows; row += kLanes) {
    for (Index column = 0; column < columns; column += kLanes) {
      Square square;
#pragma GCC unroll 16
      for (int at = 0; at < kLanes; ++at) square[at] = load(from + (row + at) * from_stride + column);
      transpose(square, std::make_integer_sequence<int, kLanes>());
#pragma GCC unroll 16
      for (int at = 0; at < kLanes; ++at) store(to + (column + at) * to_stride + row, square[at]);
    }
  }
}

// A task's working memory, uninitialised and aligned to cache lines. It is the thread's own, and is
// kept between tasks so that its pages stay warm; the next call ends its use.
template <std::size_t kParts>
inline std::array<float*, kParts> scratch(const std::array<Index, kParts>& sizes) {
  constexpr Index kLine = 16;
  thread_local std::vector<float> memory;
  Index total = kLine;
  for (const Index size : sizes) total += round_up(size, kLine) + kLine;
  if (std::ssize(memory) < total) memory = std::vector<float>(total);
  float* next = memory.data() + (kLine - reinterpret_cast<std::uintptr_t>(memory.data()) / sizeof(float) % kLine);
  std::array<float*, kParts> parts{};
  for (std::size_t part = 0; part < kParts; ++part) {
    parts[part] = next;
    next += round_up(sizes[part], kLine) + kLine;
  }
  return parts;
}

// A row stride with room for whole vectors, that is no multiple of what a cache maps to one set.
constexpr Index padded(Index size) { return round_up(size + kLanes, 16) | 16; }
