#include "ops/table.h"

#include <gtest/gtest.h>

#include <ranges>

namespace foothill {
namespace {

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for (const auto word : std::views::split(text, ' ')) words.emplace_back(word.begin(), word.end());
  return words;
}

TEST(Rows, NoneIsHiddenByAnEarlierOne) {
  for (const OpRow* row : rows()) {
    const std::size_t start = row->names.find("::") + 2;
    for (std::string name : words_of(row->names.substr(start))) {
      if (name.ends_with('*')) name.replace(name.size() - 1, 1, "zz");
      EXPECT_EQ(find_row(std::string(row->names.substr(0, start)) + name), row) << name;
    }
  }
}

TEST(Rows, WildcardsAreForAtenAndUsersKernelsAlone) {
  for (const OpRow* row : rows()) {
    if (row->formula->kind == Kind::tile) continue;  // their authors name them
    EXPECT_TRUE(row->names.starts_with("aten::") || row->names.find('*') == std::string_view::npos) << row->names;
  }
  EXPECT_EQ(find_row("npu::npu_nms_v4"), nullptr);
  EXPECT_EQ(find_row("aten::add_.Tensor"), find_row("aten::add.out"));
}

}  // namespace
}  // namespace foothill
