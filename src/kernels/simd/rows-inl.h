// Norms, rotary embedding, gated activations and dynamic quantisation.

// Calls visit(row, buffers) for every row, with three fp32 buffers of a row each.
template <typename Visit>
inline void each_row(Index rows, Index size, Parallel parallel, Visit visit) {
  constexpr Index kTaskElements = 1 << 15;  // below this a thread costs more than it saves
  const Index step = ceil_div(kTaskElements, std::max<Index>(1, size));
  parallel(ceil_div(rows, step), [&](Index task) {
    const auto buffers = scratch<3>({padded(size), padded(size), padded(size)});
    for (Index row = task * step; row < std::min(rows, (task + 1) * step); ++row) visit(row, buffers);
  });
}

inline void read(const Rows& rows, Index row, Index size, float* to) {
  load_row(advance(rows.data, rows.dtype, row * rows.stride), rows.dtype, size, to);
}

inline void write(const float* from, const Rows& rows, Index row, Index size) {
  store_row(from, size, advance(rows.data, rows.dtype, row * rows.stride), rows.dtype);
}

// Of term(vector) over a row. Short runs are summed in fp32 and their sums in fp64, so that the error
// does not grow with the row.
template <typename Term>
inline float mean_of(const float* values, Index size, Term term) {
  constexpr Index kRun = 16 * kLanes;
  double total = 0;
  for (Index first = 0; first < size; first += kRun) {
    Floats run{};
    for (Index at = first; at < std::min(size, first + kRun); at += kLanes) run += term(load(values + at));
    total += sum(run);
  }
  return static_cast<float>(total / static_cast<double>(size));
}

inline void norm(const Norm& p, Parallel parallel) {
  each_row(p.rows, p.size, parallel, [&p](Index row, const std::array<float*, 3>& buffers) {
    float* x = buffers[0];
    const Index size = p.size;
    read(p.input, row, size, x);
    if (p.mean != nullptr) {
      const float mean = p.mean[row] = mean_of(x, size, [&](Floats v) { return v; });
      for (Index at = 0; at < size; ++at) x[at] -= mean;
    }
    const double variance = mean_of(x, size, [&](Floats v) { return v * v; });
    const float rstd = p.rstd[row] = static_cast<float>(1 / std::sqrt(variance + p.epsilon));
    for (Index at = 0; at < size; ++at) x[at] *= rstd;
    if (const float* weight = p.weight) {
      for (Index at = 0; at < size; ++at) x[at] *= weight[at];
    }
    if (const float* bias = p.bias) {
      for (Index at = 0; at < size; ++at) x[at] += bias[at];
    }
    write(x, p.output, row, size);
  });
}

template <Index kStep>
inline void rotate(float* x, const float* cos, const float* sin, Index pairs, Index apart) {
  for (Index at = 0; at < pairs * kStep; at += kStep) {
    const float a = x[at];
    const float b = x[at + apart];
    x[at] = a * cos[at] - b * sin[at];
    x[at + apart] = b * cos[at + apart] + a * sin[at + apart];
  }
}

inline void rotary(const Rotary& p, Parallel parallel) {
  each_row(p.rows, p.size, parallel, [&p](Index row, const std::array<float*, 3>& buffers) {
    const auto [x, cos, sin] = buffers;
    read(p.input, row, p.size, x);
    read(p.cos, p.cos_rows[row], p.size, cos);
    read(p.sin, p.sin_rows[row], p.size, sin);
    p.interleaved ? rotate<2>(x, cos, sin, p.size / 2, 1) : rotate<1>(x, cos, sin, p.size / 2, p.size / 2);
    write(x, p.output, row, p.size);
  });
}

inline Floats times_sigmoid(Floats x, Floats argument) {
  const Floats small = exp(argument > 0 ? -argument : argument);
  return (argument > 0 ? x : x * small) / (1 + small);
}

inline Floats activate(Floats x, Activation activation) {
  if (activation == Activation::silu) return times_sigmoid(x, x);
  if (activation == Activation::gelu_sigmoid) return times_sigmoid(x, 1.702F * x);
  if (activation == Activation::gelu_tanh) return times_sigmoid(x, x * (1.5957691216F + 0.0713548163F * x * x));
  for (int lane = 0; lane < kLanes; ++lane) x[lane] *= 0.5F * std::erfc(-0.70710678F * x[lane]);
  return x;
}

inline void gated(const Gated& p, Parallel parallel) {
  each_row(p.rows, p.size, parallel, [&p](Index row, const std::array<float*, 3>& buffers) {
    const auto [gate, value, unused] = buffers;
    const bool with_value = p.value.data != nullptr;
    read(p.gate, row, p.size, gate);
    if (with_value) read(p.value, row, p.size, value);
    for (Index at = 0; at < p.size; at += kLanes) {
      const Floats active = activate(load(gate + at), p.activation);
      store(gate + at, with_value ? active * load(value + at) : active);
    }
    write(gate, p.output, row, p.size);
  });
}

inline void quantize(const Quantize& p, Parallel parallel) {
  each_row(p.rows, p.size, parallel, [&p](Index row, const std::array<float*, 3>& buffers) {
    float* x = buffers[0];
    const Index size = p.size;
    read(p.input, row, size, x);
    Floats peak{};
    for (Index at = 0; at < size; at += kLanes) peak = larger(peak, Floats(Words(load(x + at)) & 0x7fffffffU));
    const float scale = p.scales[row] = largest(peak) / 127;
    const float divisor = scale > 0 ? scale : 1;
    std::int8_t* to = p.output + row * size;
    for (Index at = 0; at < size; at += kLanes) store(x + at, load(x + at) / divisor + kRounder);
    for (Index at = 0; at < size; ++at) to[at] = static_cast<std::int8_t>(load<std::uint32_t>(x + at));
  });
}
