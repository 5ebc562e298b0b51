#include "backend/runtime/site.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <Python.h>
#include <c10/util/flat_hash_map.h>
#include <frameobject.h>
#include <torch/csrc/autograd/function.h>

#include <array>

#include "backend/runtime/device.h"
#include "backend/runtime/frames.h"

namespace foothill {
namespace {

// Beyond this many distinct frames, a new stack is known by its longest known prefix.
constexpr std::size_t kMaxFrames = 500'000;
// How many autograd nodes back a forward line is remembered.
constexpr std::size_t kRememberedNodes = 1 << 18;

struct Call {
  PyCodeObject* code;
  int instruction;
  Site caller;
  bool operator==(const Call&) const = default;
};

struct HashCall {
  std::size_t operator()(const Call& call) const {
    return reinterpret_cast<std::size_t>(call.code) + (std::size_t{call.caller} << 20U) + call.instruction;
  }
};

struct NodeSite {
  std::uint64_t number;
  std::uint32_t thread;
  Site site;
};

// Both are guarded by the GIL.
ska::flat_hash_map<Call, Site, HashCall>& known_calls() {
  static auto* calls = new ska::flat_hash_map<Call, Site, HashCall>;  // tensors are freed after static destructors
  return *calls;
}
std::array<NodeSite, kRememberedNodes> node_sites;

// The calls that this thread has met lately, which it can look up without the GIL.
struct RecentCall {
  Call call;
  Site site;
};
thread_local std::array<RecentCall, 1024> recent_calls;
thread_local std::uint64_t nodes_noted = 0;
thread_local Site last_node_site = kNoSite;

NodeSite& slot(std::uint64_t thread, std::uint64_t number) {
  constexpr std::uint64_t kSpread = 40'503;
  return node_sites[(number + thread * kSpread) % kRememberedNodes];
}

std::string bytes_of(PyObject* text) {
  PyObject* bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
  std::string result = bytes != nullptr ? PyBytes_AS_STRING(bytes) : "?";
  Py_XDECREF(bytes);
  return result;
}

Site intern(const Call& call) {
  auto& calls = known_calls();
  if (const auto known = calls.find(call); known != calls.end()) return known->second;
  if (calls.size() >= kMaxFrames) return call.caller;
  Py_INCREF(call.code);  // or another function could come to have its address
  Frame frame{call.caller, bytes_of(call.code->co_filename), PyCode_Addr2Line(call.code, call.instruction),
              bytes_of(call.code->co_name)};
  const Site site = machine()->catalog.add(std::move(frame));
  calls.emplace(call, site);
  return site;
}

RecentCall& recent_slot(const Call& call) {
  constexpr std::size_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return recent_calls[HashCall{}(call)*kGoldenRatio >> 54U];
}

// The site of a stack that this thread has met lately, or kNoSite.
Site recall(PyThreadState* thread) {
  std::array<RunningFrame, 96> frames;
  Site site = kNoSite;
  for (int index = peek_frames(thread, frames); index-- > 0;) {
    const Call call{frames[index].code, frames[index].instruction, site};
    const RecentCall& recent = recent_slot(call);
    if (recent.call != call) return kNoSite;
    site = recent.site;
  }
  return site;
}

int instruction_of(PyFrameObject* frame) {
#if PY_VERSION_HEX >= 0x030B0000
  return PyFrame_GetLasti(frame);
#else
  return frame->f_lasti * static_cast<int>(sizeof(_Py_CODEUNIT));
#endif
}

// Innermost first. During backward, only what the autograd engine has called counts.
c10::SmallVector<Call, 64> python_stack(bool backward) {
  c10::SmallVector<Call, 64> calls;
  PyFrameObject* frame = PyThreadState_GetFrame(PyThreadState_Get());
  while (frame != nullptr) {
    PyCodeObject* code = PyFrame_GetCode(frame);
    Py_DECREF(code);  // the running frame keeps it alive
    const bool engine = backward && PyUnicode_CompareWithASCIIString(code->co_name, "_engine_run_backward") == 0;
    if (!engine) calls.push_back({code, instruction_of(frame), kNoSite});
    PyFrameObject* back = engine ? nullptr : PyFrame_GetBack(frame);
    Py_DECREF(frame);
    frame = back;
  }
  return calls;
}

// A node with no forward operator, such as AccumulateGrad, goes with the one that ran before it.
Site forward_site(const torch::autograd::Node& node) {
  const NodeSite& noted = slot(node.thread_id(), node.sequence_nr());
  if (noted.number == node.sequence_nr() && noted.thread == node.thread_id()) last_node_site = noted.site;
  return last_node_site;
}

void note_new_nodes(Site site) {
  constexpr std::uint64_t kAtMost = 64;  // more than that were made by work on the CPU
  const std::uint64_t next = at::sequence_number::peek();
  if (next == nodes_noted) return;
  const std::uint64_t thread = at::RecordFunction::currentThreadId();
  for (auto number = std::max(nodes_noted, next - std::min(next, kAtMost)); number < next; ++number) {
    slot(thread, number) = {number, static_cast<std::uint32_t>(thread), site};
  }
  nodes_noted = next;
}

// The forward of an autograd.Function runs with both modes off, and no_grad() turns off only one.
Pass pass_outside_backward() {
  const c10::AutogradState& state = c10::AutogradState::get_tls_state();
  const bool is_recorded = state.get_grad_mode() || !state.get_fw_grad_mode();
  return is_recorded && !state.get_inference_mode() ? Pass::forward : Pass::none;
}

// Holds the GIL, and sets aside an exception on its way up: unwinding frees tensors.
class Interpreter {
 public:
  Interpreter() : gil_(PyGILState_Ensure()) { PyErr_Fetch(&type_, &value_, &traceback_); }
  ~Interpreter() {
    PyErr_Restore(type_, value_, traceback_);
    PyGILState_Release(gil_);
  }
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

 private:
  PyGILState_STATE gil_;
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

}  // namespace

Origin here() {
  if (!machine().wants_sites() || Py_IsInitialized() == 0) return {};
  PyThreadState* thread = PyGILState_GetThisThreadState();
  if (thread == nullptr) return {};
  const auto node = torch::autograd::get_current_node();
  if (!node && at::sequence_number::peek() == nodes_noted) {
    if (const Site site = recall(thread); site != kNoSite) return {site, false, pass_outside_backward()};
  }

  const Interpreter interpreter;
  auto calls = python_stack(static_cast<bool>(node));
  Site site = node ? forward_site(*node) : kNoSite;
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    call->caller = site;
    site = intern(*call);
    if (site != call->caller) recent_slot(*call) = {*call, site};
  }
  note_new_nodes(site);
  return {site, node && calls.empty(), node ? Pass::backward : pass_outside_backward()};
}

void note_autograd_node() {
  if (machine().wants_sites() && at::sequence_number::peek() != nodes_noted) here();
}

bool in_backward() { return static_cast<bool>(torch::autograd::get_current_node()); }

}  // namespace foothill
