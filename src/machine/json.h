#pragma once

#include <array>
#include <charconv>
#include <string>
#include <string_view>
#include <type_traits>

#include "launch/time.h"

namespace foothill {

// Writes JSON in one pass. A Time becomes whole picoseconds.
class Json {
 public:
  template <typename Fill>
  void object(Fill fill) {
    enclose('{', fill, '}');
  }
  template <typename Fill>
  void array(Fill fill) {
    enclose('[', fill, ']');
  }
  // Keys and their values by turns, within an object.
  template <typename Value, typename... More>
  void members(std::string_view name, const Value& item, const More&... more) {
    key(name).value(item);
    if constexpr (sizeof...(more) > 0) members(more...);
  }
  // An object of just those.
  template <typename... Members>
  void record(const Members&... all) {
    object([&] { members(all...); });
  }
  // An array, with write(item) called for each item.
  template <typename Items, typename Write>
  void each(const Items& items, Write write) {
    array([&] {
      for (const auto& item : items) write(item);
    });
  }

  Json& key(std::string_view name) {
    value(name);
    text_ += ':';
    fresh_ = true;
    return *this;
  }

  template <typename Value>
  void value(const Value& item) {
    separate();
    if constexpr (std::is_same_v<Value, bool>) {
      text_ += item ? "true" : "false";
    } else if constexpr (std::is_same_v<Value, Time>) {
      number(item.count());
    } else if constexpr (std::is_arithmetic_v<Value>) {
      number(item);
    } else {
      quote(item);
    }
  }

  std::string take() { return std::move(text_); }

 private:
  template <typename Fill>
  void enclose(char open, Fill& fill, char close) {
    separate();
    text_ += open;
    fresh_ = true;
    fill();
    text_ += close;
    fresh_ = false;
  }

  void separate() {
    if (!fresh_) text_ += ',';
    fresh_ = false;
  }

  template <typename Number>
  void number(Number item) {
    std::array<char, 32> digits{};
    text_.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), item).ptr);
  }

  void quote(std::string_view item) {
    constexpr std::string_view kHex = "0123456789abcdef";
    text_ += '"';
    for (const char c : item) {
      const auto code = static_cast<unsigned char>(c);
      if (code < ' ' || c == '"' || c == '\\') {
        text_ += {'\\', 'u', '0', '0', kHex[code / 16], kHex[code % 16]};
      } else {
        text_ += c;
      }
    }
    text_ += '"';
  }

  std::string text_;
  bool fresh_ = true;
};

}  // namespace foothill
