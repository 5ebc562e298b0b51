// Vectors: loads and stores in any floating type, exp, and transposition.

using Index = std::int64_t;
using Shorts = Lanes<kLanes>::Shorts;
using Bytes = Lanes<kLanes>::Bytes;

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
inline Floats splat_word(const float* from) { return splat(load<float>(from)); }

// Has the value made here, in a register. With AVX2's 16, g++ would else reorder a tile's work until it spills.
template <typename Vector>
[[gnu::always_inline]] inline Vector pinned(Vector value) {
  if constexpr (sizeof(value) == 32) asm volatile("" : "+x"(value));
  return value;
}

// sums + a * b, in the register of the sums, for the same reason.
template <typename Vector>
[[gnu::always_inline]] inline Vector multiply_add(Vector sums, Vector a, Vector b) {
  if constexpr (sizeof(sums) == 32) {
    asm("vfmadd231ps %1, %2, %0" : "+x"(sums) : "x"(a), "x"(b));
  } else {
    sums += a * b;
  }
  return sums;
}

inline Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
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

// Within about one unit in the last place, for x up to 88. Below -87 it gives 0. Several vectors take each step
// together, since one alone mostly waits for its step before.
template <std::size_t kCount>
[[gnu::always_inline]] inline std::array<Floats, kCount> exp(const std::array<Floats, kCount>& x) {
  constexpr float kBiased = kRounder + 127;  // leaves the exponent of 2^n in the low bits
  std::array<Floats, kCount> power, r, p;
  for (std::size_t at = 0; at < kCount; ++at) {
    const Floats shifted = x[at] * 1.44269504F + kBiased;
    const Floats n = shifted - kBiased;
    r[at] = x[at] - n * 0.693359375F + n * 2.12194440e-4F;
    power[at] = Floats(Words(shifted) << 23U);
    p[at] = splat(1.3836846e-3F);
  }
  for (const float term : {8.3748158e-3F, 4.1668225e-2F, 1.6666420e-1F, 4.9999992e-1F, 1.0F, 1.0F}) {
    for (std::size_t at = 0; at < kCount; ++at)
      p[at] = kCount > 1 ? pinned(p[at] * r[at] + term) : p[at] * r[at] + term;
  }
  for (std::size_t at = 0; at < kCount; ++at) p[at] = x[at] < -87.0F ? Floats{} : p[at] * power[at];
  return p;
}
inline Floats exp(Floats x) { return exp(std::array{x})[0]; }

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

// The elements of a and b in turn, as one instruction can: of each 16 bytes the first halves, and then the second.
template <typename Elements>
[[gnu::always_inline]] inline std::array<Floats, 2> zip(Floats a, Floats b) {
  constexpr int kCount = sizeof(Elements) / sizeof(Elements{}[0]);
  constexpr int kEach = kCount * 4 / kLanes;
  constexpr auto kFirst = [](int at) { return at / kEach * kEach + at % kEach / 2 + at % 2 * kCount; };
  return [&]<int... kAt>(std::integer_sequence<int, kAt...>) {
    return std::array{Floats(shuffle<kFirst(kAt)...>(Elements(a), Elements(b))),
                      Floats(shuffle<(kFirst(kAt) + kEach / 2)...>(Elements(a), Elements(b)))};
  }
  (std::make_integer_sequence<int, kCount>());
}

using Square = std::array<Floats, kLanes>;

// Of two vectors, the even and the odd parts. In rounds 0 and 1 those are lanes and stay within their 16 bytes, where
// shuffles are cheap; later they are 16 bytes.
template <int kRound>
[[gnu::always_inline]] inline std::array<Floats, 2> unzip(Floats a, Floats b) {
  constexpr auto kEven = [](int lane) {
    return kRound < 2 ? lane / 4 * 4 + lane % 2 * 2 + lane % 4 / 2 * kLanes : lane / 4 * 8 + lane % 4;
  };
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return std::array{shuffle<kEven(kLane)...>(a, b), shuffle<(kEven(kLane) + (kRound < 2 ? 1 : 4))...>(a, b)};
  }
  (std::make_integer_sequence<int, kLanes>());
}

// From round 2 on, it transposes pieces of 16 bytes, of any number of vectors.
template <int kRound = 0, std::size_t kCount>
[[gnu::always_inline]] inline std::array<Floats, kCount> transposed(const std::array<Floats, kCount>& rows) {
  if constexpr (1 << kRound == kLanes) {
    return rows;
  } else {
    std::array<Floats, kCount> next;
#pragma GCC unroll 8
    for (std::size_t at = 0; at < kCount / 2; ++at) {
      const auto [even, odd] = unzip<kRound>(rows[2 * at], rows[2 * at + 1]);
      next[at] = even;
      next[at + kCount / 2] = odd;
    }
    return transposed<kRound + 1>(next);
  }
}

// Folds pairs of vectors until kLeft are left. If that is one, its lane i is the sum of vector i.
template <int kLeft, int kRound = 0>
[[gnu::always_inline]] inline void add_up(Square& vectors) {
#pragma GCC unroll 8
  for (int at = 0; at < kLanes >> (kRound + 1); ++at) {
    const auto [even, odd] = unzip<kRound>(vectors[2 * at], vectors[2 * at + 1]);
    vectors[at] = even + odd;
  }
  if constexpr (kLanes >> (kRound + 1) > kLeft) add_up<kLeft, kRound + 1>(vectors);
}

// Both sizes are rounded up to whole vectors.
inline void transpose(const float* from, Index from_stride, Index rows, Index columns, float* to, Index to_stride) {
  for (Index row = 0; row < rows; row += kLanes) {
    for (Index column = 0; column < columns; column += kLanes) {
      Square square;
#pragma GCC unroll 16
      for (int at = 0; at < kLanes; ++at) square[at] = load(from + (row + at) * from_stride + column);
      square = transposed(square);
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
