// Attention, backward. A task is one key head of one sequence, and so the only writer of its
// gradients. It recomputes the weights tile by tile; as in the forward pass, lanes are queries.

constexpr Index kBackwardRows = 64;

class Backward {
 public:
  Backward(const Attention& problem, const AttentionGradients& gradients, Index sequence, Index key_head)
      : p_(problem),
        g_(gradients),
        index_(sequence),
        sequence_(problem.sequences[sequence]),
        key_head_(key_head),
        stride_(padded(round_up(std::max(problem.key_size, problem.value_size), kPanel))),
        memory_(4 * sequence_.keys * stride_ + 6 * kBackwardRows * stride_ + 2 * kKeyTile * kBackwardRows) {
    float* next = memory_.data();
    for (float** part : {&keys_, &values_, &to_keys_, &to_values_})
      *part = std::exchange(next, next + sequence_.keys * stride_);
    for (float** part : {&queries_, &upstream_, &queries_across_, &upstream_across_, &to_queries_, &spare_}) {
      *part = std::exchange(next, next + kBackwardRows * stride_);
    }
    weights_ = next;
    to_scores_ = next + kKeyTile * kBackwardRows;
  }

  void run() {
    for (Index key = 0; key < sequence_.keys; ++key) {
      const Slot slot = slot_of(p_, index_, key);
      load_key<Fp32>(p_, slot, key_head_, keys_ + key * stride_);
      load_row(slot.in(p_.value, key_head_), p_.value.dtype, p_.value_size, values_ + key * stride_);
    }
    const Index group = p_.heads / p_.key_heads;
    for (head_ = key_head_ * group; head_ < (key_head_ + 1) * group; ++head_) {
      for (first_row_ = 0; first_row_ < sequence_.queries; first_row_ += kBackwardRows) run_rows();
    }
    for (Index key = 0; key < sequence_.keys; ++key) {
      const Slot slot = slot_of(p_, index_, key);
      store_row(to_keys_ + key * stride_, p_.key_size, slot.in(g_.key, key_head_), g_.key.dtype);
      store_row(to_values_ + key * stride_, p_.value_size, slot.in(g_.value, key_head_), g_.value.dtype);
    }
  }

 private:
  void run_rows() {
    rows_ = std::min(kBackwardRows, sequence_.queries - first_row_);
    for (Index row = 0; row < rows_; ++row) {
      const Index query = first_row_ + row;
      float* upstream = upstream_ + row * stride_;
      load_query<Fp32>(p_, index_, head_, query, queries_ + row * stride_);
      load_row(query_row(p_, g_.output, index_, head_, query), g_.output.dtype, p_.value_size, upstream);
      load_row(query_row(p_, p_.output, index_, head_, query), p_.output.dtype, p_.value_size, spare_);
      Floats dot{};
      for (Index at = 0; at < p_.value_size; at += kLanes) dot += load(upstream + at) * load(spare_ + at);
      const float row_sum = statistic(p_, p_.row_sum, index_, head_, query);
      expected_[row] = sum(dot);
      row_max_[row] = statistic(p_, p_.row_max, index_, head_, query);
      share_[row] = row_sum == 0 ? 0 : 1 / row_sum;
    }
    transpose(queries_, stride_, rows_, p_.key_size, queries_across_, kBackwardRows);
    transpose(upstream_, stride_, rows_, p_.value_size, upstream_across_, kBackwardRows);
    std::fill_n(to_queries_, rows_ * stride_, 0.F);
    const Index end = sequence_.end(first_row_ + rows_ - 1);
    for (Index first = sequence_.begin(first_row_); first < end; first += kKeyTile)
      run_tile(first, std::min(kKeyTile, end - first));
    for (Index row = 0; row < rows_; ++row) {
      store_row(to_queries_ + row * stride_, p_.key_size, query_row(p_, g_.query, index_, head_, first_row_ + row),
                g_.query.dtype);
    }
  }

  void run_tile(Index first, Index count) {
    constexpr Index kRows = kBackwardRows;
    const float* keys = keys_ + first * stride_;
    const auto row_in = [&](float* tile, Index row) {
      return ScoreRow{index_, head_, first_row_ + row, first, count, tile + row, kRows};
    };
    multiply<Finish::assign_scaled>({keys, stride_, 1, queries_across_, kRows, weights_, kRows, p_.key_size}, count,
                                    rows_, &p_.scale);
    multiply<Finish::assign>(
        {values_ + first * stride_, stride_, 1, upstream_across_, kRows, to_scores_, kRows, p_.value_size}, count,
        rows_);
    for (Index row = 0; row < rows_; ++row) {
      adjust(p_, row_in(weights_, row));
      if (p_.kept) drop_out(p_, row_in(to_scores_, row));
    }
    for (Index lane = 0; lane < rows_; lane += kLanes) {
      const Floats shift = pivot(load(&row_max_[lane]));
      for (Index at = lane; at < count * kRows; at += kRows) {
        const Floats weight = exp(load(weights_ + at) - shift) * load(&share_[lane]);
        store(weights_ + at, weight);
        store(to_scores_ + at, weight * (load(to_scores_ + at) - load(&expected_[lane])));
      }
    }
    for (Index row = 0; row < rows_; ++row) {
      if (p_.kept) drop_out(p_, row_in(weights_, row));
      if (!g_.scores) continue;
      float* to = static_cast<float*>(g_.scores.data) + g_.scores.offset(index_, head_, first_row_ + row) + first;
      for (Index at = 0; at < count; ++at) to[at] = to_scores_[at * kRows + row];
    }
    for (Index at = 0; at < count * kRows; at += kLanes) store(to_scores_ + at, load(to_scores_ + at) * p_.scale);
    multiply<Finish::add>({weights_, kRows, 1, upstream_, stride_, to_values_ + first * stride_, stride_, rows_}, count,
                          p_.value_size);
    multiply<Finish::add>({to_scores_, kRows, 1, queries_, stride_, to_keys_ + first * stride_, stride_, rows_}, count,
                          p_.key_size);
    multiply<Finish::add>({to_scores_, 1, kRows, keys, stride_, to_queries_, stride_, count}, rows_, p_.key_size);
  }

  const Attention& p_;
  const AttentionGradients& g_;
  Index index_;
  const Sequence& sequence_;
  Index key_head_;
  Index stride_;
  std::vector<float> memory_;  // not scratch: it grows with the sequence, and should not be kept
  float *keys_{}, *values_{}, *to_keys_{}, *to_values_{};      // [key][column]
  float *queries_{}, *upstream_{}, *to_queries_{}, *spare_{};  // [row][column]
  float *queries_across_{}, *upstream_across_{};               // [column][row]
  float *weights_{}, *to_scores_{};                            // [key][row]
  // For each row. `expected` is the weighted mean of the gradients of its weights.
  std::array<float, kBackwardRows> row_max_{}, share_{}, expected_{};
  Index head_ = 0;
  Index first_row_ = 0;
  Index rows_ = 0;
};

inline void attention_backward(const Attention& p, const AttentionGradients& gradients, Parallel parallel) {
  parallel(std::ssize(p.sequences) * p.key_heads,
           [&](Index task) { Backward(p, gradients, task / p.key_heads, task % p.key_heads).run(); });
}
