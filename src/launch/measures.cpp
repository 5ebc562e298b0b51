#include "launch/measures.h"

namespace foothill {

void Measures::add_attention(std::span<const Sequence> sequences, const Heads& heads,
                             std::optional<double> selected_pairs) {
  const auto number = [](std::int64_t count) { return static_cast<double>(count); };
  double queries = 0;
  double in_bands = 0;
  for (const Sequence& sequence : sequences) {
    queries += number(sequence.queries);
    for (std::int64_t query = 0; query < sequence.queries; ++query)
      in_bands += number(sequence.end(query) - sequence.begin(query));
  }
  const double count = number(std::ssize(sequences));
  const double pairs = selected_pairs.value_or(in_bands * number(heads.heads));
  attention.sequences += count;
  attention.heads += count * number(heads.heads);
  attention.key_heads += count * number(heads.key_heads);
  attention.query_rows += queries * number(heads.heads);
  attention.pairs += pairs;
  attention.key_products += pairs * number(heads.key_size);
  attention.value_products += pairs * number(heads.value_size);
}

void Measures::add_products(double count, double rows, double depth, double columns) {
  if (count * rows * depth == 0) return;
  products.count += count;
  products.multiply_adds += count * rows * depth * columns;
  products.weights += count * depth * columns;
  products.columns += count * columns;
}

}  // namespace foothill
