#include "segments.h"

#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace ortintrospect {
namespace {

std::vector<uintptr_t> dynamic_values(const LoadedObject& object, int64_t tag) {
  std::vector<uintptr_t> values;
  const auto* entry = reinterpret_cast<const Elf64_Dyn*>(object.tables);
  for (; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) values.push_back(entry->d_un.d_val);
  }
  return values;
}

// glibc adds the base to the addresses in a dynamic section, unless that section is read-only.
template <typename T>
const T* dynamic_table(const LoadedObject& object, int64_t tag) {
  const auto values = dynamic_values(object, tag);
  if (values.empty()) return nullptr;
  return reinterpret_cast<const T*>(values[0] < object.base ? object.base + values[0] : values[0]);
}

void overwrite(const LoadedObject& object, uintptr_t address, void* value) {
  const auto page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t page = address & ~(page_size - 1);
  const bool locked = address >= object.relro.start && page + page_size <= object.relro.end;
  if (locked && mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ | PROT_WRITE) != 0) return;
  *reinterpret_cast<void**>(address) = value;
  if (locked) mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ);
}

bool holds_a_function_address(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_AARCH64_JUMP_SLOT ||
         type == R_AARCH64_GLOB_DAT;
}

int add_object(dl_phdr_info* info, size_t /*size*/, void* objects) {
  auto& object = static_cast<std::vector<LoadedObject>*>(objects)->emplace_back();
  object.path = info->dlpi_name;
  object.base = info->dlpi_addr;
  for (size_t i = 0; i < info->dlpi_phnum; ++i) {
    const auto& header = info->dlpi_phdr[i];
    const uintptr_t start = object.base + header.p_vaddr;
    const Segment segment{start, start + header.p_memsz, (header.p_flags & PF_W) != 0,
                          (header.p_flags & PF_X) != 0};
    if (header.p_type == PT_LOAD && (header.p_flags & PF_R) != 0) object.segments.push_back(segment);
    if (header.p_type == PT_DYNAMIC) object.tables = start;
    if (header.p_type == PT_GNU_RELRO) object.relro = segment;
  }
  return 0;
}

// Make the loader give ours to whatever it links to the named functions of this object from now on.
void replace_exports(const LoadedObject& object, const Replacements& replacements) {
  const char* strings = dynamic_table<char>(object, DT_STRTAB);
  auto* symbol = const_cast<Elf64_Sym*>(dynamic_table<Elf64_Sym>(object, DT_SYMTAB));
  const auto start = reinterpret_cast<uintptr_t>(symbol);
  const auto end = reinterpret_cast<uintptr_t>(strings);  // GNU ld puts the names right after the symbols.
  const auto bytes = dynamic_values(object, DT_STRSZ);
  const auto holder = std::find_if(object.segments.begin(), object.segments.end(),
                                   [&](const Segment& each) { return each.holds(start) && each.holds(end); });
  if (holder == object.segments.end() || bytes.empty() || end < start) return;
  const uintptr_t page = start & ~(static_cast<uintptr_t>(getpagesize()) - 1);
  if (mprotect(reinterpret_cast<void*>(page), end - page, PROT_READ | PROT_WRITE) != 0) return;
  for (; reinterpret_cast<uintptr_t>(symbol + 1) <= end && symbol->st_name < bytes[0]; ++symbol) {
    const auto found = replacements.find(strings + symbol->st_name);
    if (found == replacements.end() || symbol->st_shndx == SHN_UNDEF) continue;
    symbol->st_value = reinterpret_cast<uintptr_t>(found->second) - object.base;
    symbol->st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), STT_FUNC);  // and no longer a resolver
  }
  if (holder->writable) return;
  mprotect(reinterpret_cast<void*>(page), end - page, holder->executable ? PROT_READ | PROT_EXEC : PROT_READ);
}

}  // namespace

std::vector<std::string> LoadedObject::needed() const {
  std::vector<std::string> names;
  const char* strings = dynamic_table<char>(*this, DT_STRTAB);
  if (strings == nullptr) return names;
  for (const auto offset : dynamic_values(*this, DT_NEEDED)) names.emplace_back(strings + offset);
  return names;
}

bool LoadedObject::is_file(const std::string& other) const { return path == other; }

bool LoadedObject::is_runtime() const { return path.find("/libstdc++") != std::string::npos; }

bool LoadedObject::needs_global(std::string_view name) const {
  const char* strings = dynamic_table<char>(*this, DT_STRTAB);
  const auto* symbols = dynamic_table<Elf64_Sym>(*this, DT_SYMTAB);
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
    const auto* relocations = dynamic_table<Elf64_Rela>(*this, table);
    const auto bytes = dynamic_values(*this, size);
    if (relocations == nullptr || symbols == nullptr || strings == nullptr || bytes.empty()) continue;
    for (size_t i = 0; i < bytes[0] / sizeof(Elf64_Rela); ++i) {
      const auto& symbol = symbols[ELF64_R_SYM(relocations[i].r_info)];
      const bool is_needed = symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL;
      if (is_needed && name == strings + symbol.st_name) return true;
    }
  }
  return false;
}

void LoadedObject::redirect(const Replacements& replacements, bool also_its_own) const {
  const char* strings = dynamic_table<char>(*this, DT_STRTAB);
  const auto* symbols = dynamic_table<Elf64_Sym>(*this, DT_SYMTAB);
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
    const auto* relocations = dynamic_table<Elf64_Rela>(*this, table);
    const auto bytes = dynamic_values(*this, size);
    if (relocations == nullptr || symbols == nullptr || strings == nullptr || bytes.empty()) continue;
    for (size_t i = 0; i < bytes[0] / sizeof(Elf64_Rela); ++i) {
      if (!holds_a_function_address(relocations[i])) continue;
      const auto& symbol = symbols[ELF64_R_SYM(relocations[i].r_info)];
      // An object with its own allocator keeps it. The C++ runtime's is everyone's, and may be replaced.
      if (symbol.st_shndx != SHN_UNDEF && !also_its_own && !is_runtime()) continue;
      const auto found = replacements.find(strings + symbol.st_name);
      if (found != replacements.end()) overwrite(*this, base + relocations[i].r_offset, found->second);
    }
  }
}

std::vector<LoadedObject> loaded_objects() {
  std::vector<LoadedObject> objects;
  dl_iterate_phdr(add_object, &objects);
  return objects;
}

void redirect_everywhere(const Replacements& replacements, const void* spared) {
  for (const auto& object : loaded_objects()) {
    // Our replacements call the real functions.
    const bool is_ours = object.holds(reinterpret_cast<uintptr_t>(&loaded_objects));
    if (is_ours || object.holds(reinterpret_cast<uintptr_t>(spared))) continue;
    if (object.path.find("/libc.so") != std::string::npos) {
      replace_exports(object, replacements);
    } else {
      object.redirect(replacements);
    }
  }
}

}  // namespace ortintrospect
