#include "launch/launch.h"

#include "launch/names.h"

namespace foothill {

std::string_view base_name(std::string_view name) {
  if (const auto colons = name.find("::"); colons != std::string_view::npos) name.remove_prefix(colons + 2);
  name = name.substr(0, name.find('.'));
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  return name;
}

bool listed(std::string_view names, std::string_view base) {
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(' '));
    if (name.ends_with('*') ? base.starts_with(name.substr(0, name.size() - 1)) : base == name) return true;
    names.remove_prefix(std::min(names.size(), name.size() + 1));
  }
  return false;
}

std::string_view name(Format format) {
  constexpr Named<Format> kNames[]{{Format::base, "ND"},
                                   {Format::nchw, "NCHW"},
                                   {Format::nhwc, "NHWC"},
                                   {Format::nd, "ND"},
                                   {Format::nc1hwc0, "NC1HWC0"},
                                   {Format::fractal_z, "FRACTAL_Z"},
                                   {Format::ndhwc, "NDHWC"},
                                   {Format::fractal_nz, "FRACTAL_NZ"},
                                   {Format::ncdhw, "NCDHW"},
                                   {Format::nc1hwc0_c04, "NC1HWC0_C04"},
                                   {Format::hwcn, "HWCN"},
                                   {Format::ndc1hwc0, "NDC1HWC0"},
                                   {Format::fractal_z_3d, "FRACTAL_Z_3D"},
                                   {Format::nc, "NC"},
                                   {Format::ncl, "NCL"},
                                   {Format::fractal_nz_c0_16, "FRACTAL_NZ_C0_16"},
                                   {Format::fractal_nz_c0_32, "FRACTAL_NZ_C0_32"},
                                   {Format::fractal_nz_c0_2, "FRACTAL_NZ_C0_2"},
                                   {Format::fractal_nz_c0_4, "FRACTAL_NZ_C0_4"},
                                   {Format::fractal_nz_c0_8, "FRACTAL_NZ_C0_8"}};
  return name_in(kNames, format);
}

const Operand* Launch::operand(std::string_view argument) const {
  for (const Operand& operand : operands) {
    if (operand.position != kResult && op->arguments[operand.position] == argument) return &operand;
  }
  return nullptr;
}

const Operand* Launch::output() const {
  for (const Operand& operand : operands) {
    if (operand.writes()) return &operand;
  }
  return nullptr;
}

double Launch::attribute(std::string_view argument, double otherwise) const {
  for (const Attribute& attribute : attributes) {
    if (op->arguments[attribute.position] == argument) return attribute.value;
  }
  return otherwise;
}

}  // namespace foothill
