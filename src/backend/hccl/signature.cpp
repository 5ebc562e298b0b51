#include "backend/hccl/signature.h"

#include <cstring>

namespace foothill {
namespace {

using Head = Signature::Head;

bool is_message(const Head& head) { return listed("send recv", head.call.data()); }

std::string call_text(const Head& head) {
  constexpr std::array kReductions{"SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR", "PREMUL_SUM"};
  std::string text = c10::str("rank ", head.rank, " calls ", head.call.data());
  if (head.dtype != DType::other)
    text += c10::str(" of ", head.elements > 0 ? c10::str(head.elements, ' ') : "", name(head.dtype));
  if (head.layout != 0) text += " in several tensors";
  if (head.reduction != Signature::kNone) text += c10::str(" with ", kReductions.at(head.reduction));
  if (head.root != Signature::kNone) text += c10::str(" and root ", head.root);
  return text + " at " + head.at.text();
}

std::optional<std::string> mismatch(const std::vector<Signature>& all, std::size_t first, std::size_t second) {
  const Head& one = all[first].head;
  const Head& other = all[second].head;
  const auto what = [](const Head& head) {
    return std::tie(head.dtype, head.reduction, head.root, head.elements, head.layout);
  };
  const auto both = [&] { return call_text(one) + ", but " + call_text(other); };
  if ((one.call != other.call && !is_message(one)) || what(one) != what(other)) return both();
  if (is_message(one)) return std::nullopt;
  for (const auto& [from, to] : {std::pair(first, second), std::pair(second, first)}) {
    if (all[from].sends[to] == all[to].receives[from]) continue;
    return c10::str("rank ", all[from].head.rank, " sends ", all[from].sends[to], " elements to rank ",
                    all[to].head.rank, ", which expects ", all[to].receives[from], "; ", call_text(one), ", and ",
                    call_text(other));
  }
  return std::nullopt;
}

std::optional<std::string> sharing(const std::vector<Signature>& all, std::size_t first, std::size_t second) {
  const Head& one = all[first].head;
  const Head& other = all[second].head;
  if (first == second || one.device == Signature::kNone || one.device != other.device || one.server != other.server)
    return std::nullopt;
  return c10::str("ranks ", one.rank, " and ", other.rank, " both use device ", one.device);
}

// A pair with this rank in it comes first.
template <typename Test>
std::optional<Fault> first_fault(std::string_view id, const std::vector<Signature>& all, std::size_t own, Test test) {
  for (std::size_t step = 0; step < all.size(); ++step) {
    const std::size_t one = (own + step) % all.size();
    for (std::size_t away = 1; away <= all.size(); ++away) {
      const std::size_t other = (one + away) % all.size();
      if (auto text = test(all, std::min(one, other), std::max(one, other)))
        return Fault{id, *std::move(text), all[other].head.at};
    }
  }
  return std::nullopt;
}

}  // namespace

SourceLine::SourceLine(const std::string& path, int number) : line(number) {
  path.copy(file.data(), file.size() - 1, path.size() - std::min(path.size(), file.size() - 1));
}

at::Tensor Signature::packed() const {
  const std::size_t counts = sends.size() * sizeof(std::int64_t);
  at::Tensor bytes = at::empty({static_cast<std::int64_t>(sizeof(Head) + 2 * counts)}, at::kByte);
  auto* const first = bytes.data_ptr<std::uint8_t>();
  std::memcpy(first, &head, sizeof(Head));
  std::memcpy(first + sizeof(Head), sends.data(), counts);
  std::memcpy(first + sizeof(Head) + counts, receives.data(), counts);
  return bytes;
}

Signature Signature::unpacked(const at::Tensor& bytes) {
  const std::size_t counts = (bytes.nbytes() - sizeof(Head)) / 2;
  const auto* const first = bytes.const_data_ptr<std::uint8_t>();
  Signature own{.sends = std::vector<std::int64_t>(counts / sizeof(std::int64_t)), .receives = {}};
  own.receives = own.sends;
  std::memcpy(&own.head, first, sizeof(Head));
  std::memcpy(own.sends.data(), first + sizeof(Head), counts);
  std::memcpy(own.receives.data(), first + sizeof(Head) + counts, counts);
  return own;
}

std::optional<Fault> disagreement(const std::vector<Signature>& all, std::size_t own) {
  return first_fault("ranks-disagree", all, own, mismatch);
}

std::optional<Fault> shared_device(const std::vector<Signature>& all, std::size_t own) {
  return first_fault("hccl-shared-device", all, own, sharing);
}

}  // namespace foothill
