#include "backend/hccl/messages.h"

#include <list>
#include <mutex>

#include "backend/dispatch/aliases.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using at::Tensor;

struct Message {
  c10::intrusive_ptr<c10d::Work> work;
  Tensor buffer;  // of a receive
  Tensor parcel;  // of a receive without values
  std::once_flag finished;
};

std::mutex messages_mutex;
std::list<std::shared_ptr<Message>>& open_messages() {
  static auto* messages = new std::list<std::shared_ptr<Message>>;
  return *messages;
}

// Without values, a message is room for the tensor's bytes, unless it is large, and then its content.
Tensor empty_parcel(const Tensor& tensor) {
  return at::zeros({(is_large(tensor) ? 0 : static_cast<std::int64_t>(tensor.nbytes())) + 1}, at::kByte);
}

Tensor pack(const Tensor& tensor) {
  const Content content = content_of(tensor);
  Tensor parcel = empty_parcel(tensor);
  if (!is_absent(content)) parcel.slice(0, 0, -1).copy_(bytes_of(tensor));
  parcel[-1] = static_cast<int>(content);
  return parcel;
}

void unpack(const Tensor& parcel, const Tensor& tensor) {
  const KernelScope scope(tensor.get_device());
  const NoSkipping plainly;
  const auto content = static_cast<Content>(parcel[-1].item<std::uint8_t>());
  if (!is_absent(content)) bytes_of(Aliases().of(tensor)).copy_(parcel.slice(0, 0, -1));
  set_content(tensor, content);
}

void finish(const std::shared_ptr<Message>& message) {
  std::call_once(message->finished, [&] {
    message->work->wait();
    if (message->parcel.defined()) unpack(message->parcel, message->buffer);
  });
  const std::lock_guard lock(messages_mutex);
  open_messages().remove(message);
}

std::function<void()> open(const std::shared_ptr<Message>& message) {
  const std::lock_guard lock(messages_mutex);
  open_messages().push_back(message);
  return [message] { finish(message); };
}

}  // namespace

std::function<void()> start_send(const Exchange& exchange, const Tensor& tensor, int peer, int tag) {
  const KernelScope scope(tensor.get_device());
  const NoSkipping plainly;
  const Tensor alias = Aliases().of(tensor);
  auto message = std::make_shared<Message>();
  message->work = exchange.send(skips_values() ? pack(alias) : alias, peer, tag);
  return open(message);
}

std::function<void()> start_receive(const Exchange& exchange, const Tensor& tensor, int peer, int tag) {
  const KernelScope scope(tensor.get_device());
  const NoSkipping plainly;
  auto message = std::make_shared<Message>();
  message->buffer = tensor;
  if (skips_values()) message->parcel = empty_parcel(tensor);
  message->work = exchange.receive(skips_values() ? message->parcel : Aliases().of(tensor), peer, tag);
  return open(message);
}

void finish_receives() {
  std::unique_lock lock(messages_mutex);
  const auto messages = open_messages();
  lock.unlock();
  for (const auto& message : messages) {
    if (message->buffer.defined()) finish(message);
  }
}

}  // namespace foothill
