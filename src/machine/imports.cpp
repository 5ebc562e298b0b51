#include "machine/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <span>
#include <utility>

#include "machine/pages.h"

namespace foothill {
namespace {

#ifdef __aarch64__
constexpr std::array<std::uint64_t, 2> kImports{R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT};
#else
constexpr std::array<std::uint64_t, 2> kImports{R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT};
#endif

template <typename Type>
Type* at(Address address) {
  return reinterpret_cast<Type*>(pointer_to(address));
}

// Rewrites the library's global offset table.
void redirect(const dl_phdr_info& library, const std::map<std::string, void*, std::less<>>& functions) {
  const auto base = static_cast<Address>(library.dlpi_addr);
  std::map<std::int64_t, Address> dynamic;
  Footprint sealed;  // read-only since it was loaded
  for (const ElfW(Phdr) & header : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    const Footprint segment(base + static_cast<Address>(header.p_vaddr), static_cast<std::int64_t>(header.p_memsz));
    if (header.p_type == PT_LOAD && overlap(segment, {address_of(functions.begin()->second), 1})) return;
    if (header.p_type == PT_GNU_RELRO) sealed = segment;
    if (header.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = at<ElfW(Dyn)>(segment.start()); entry->d_tag != DT_NULL; ++entry)
      dynamic[entry->d_tag] = static_cast<Address>(entry->d_un.d_val);
  }
  const auto table = [&](std::int64_t tag) { return dynamic[tag] < base ? base + dynamic[tag] : dynamic[tag]; };
  for (const auto& [start, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
    for (const ElfW(Rela) & entry : std::span(at<ElfW(Rela)>(table(start)), dynamic[size] / sizeof(ElfW(Rela)))) {
      if (ELF64_R_TYPE(entry.r_info) != kImports[0] && ELF64_R_TYPE(entry.r_info) != kImports[1]) continue;
      const ElfW(Sym)& symbol = at<ElfW(Sym)>(table(DT_SYMTAB))[ELF64_R_SYM(entry.r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      const auto found = functions.find(std::string_view(at<char>(table(DT_STRTAB)) + symbol.st_name));
      if (found == functions.end()) continue;
      const Address slot = base + static_cast<Address>(entry.r_offset);
      const Footprint page = Pages::round_out({slot, 1});
      const bool is_sealed = slot >= sealed.start() && page.end() <= sealed.end();
      if (is_sealed && mprotect(pointer_to(page.start()), page.extent(), PROT_READ | PROT_WRITE) != 0) continue;
      *at<void*>(slot) = found->second;
      if (is_sealed) mprotect(pointer_to(page.start()), page.extent(), PROT_READ);
    }
  }
}

}  // namespace

void Redirection::apply() {
  unsigned long long loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* first, std::size_t /*size*/, void* count) {
        *static_cast<unsigned long long*>(count) = first->dlpi_adds;
        return 1;
      },
      &loads);
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || std::exchange(loads_, loads) == loads) return;

  using Libraries = std::map<std::pair<Address, std::string>, dl_phdr_info>;
  Libraries libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* all) {
        static_cast<Libraries*>(all)->emplace(std::pair{library->dlpi_addr, library->dlpi_name}, *library);
        return 0;
      },
      &libraries);
  for (const auto& [key, library] : libraries) {
    if (!done_.insert(key).second) continue;
    // This waits for a library that another thread is still loading, and keeps it loaded.
    void* handle = dlopen(key.second.empty() ? nullptr : key.second.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    redirect(library, functions_);
    dlclose(handle);
  }
}

}  // namespace foothill
