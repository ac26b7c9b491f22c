// A minimal ELF linker for x86-64 and AArch64: maps sections, resolves symbols and relocates.

#include "jit/object_loader.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>
#include <vector>

#include "weft/runtime/error.h"

namespace weft {
namespace {

constexpr size_t least_section_alignment = 64;  // A cache line.

/// A symbol's jump stub and table entry, which are near the code however far away the symbol is.
struct Link {
#if defined(__x86_64__)
  uint64_t jump = 0x0225ff;  // jmp *address(%rip)
#else
  uint64_t jump = 0xd61f0200'58000050;  // ldr x16, address; br x16
#endif
  uint64_t address = 0;
};

[[noreturn]] void unexpected(const std::string& what) {
  throw InternalError("cannot load generated code: " + what + ". This is a bug in Weft.");
}

uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

template <class T>
void add_bits(char* place, uint64_t bits) {
  T word = 0;
  std::memcpy(&word, place, sizeof(T));
  word |= static_cast<T>(bits);
  std::memcpy(place, &word, sizeof(T));
}

void relocate(char* place, uint64_t type, const Link& link, int64_t addend) {
  const uint64_t here = address_of(place);
  const uint64_t target = link.address + addend;
#if defined(__x86_64__)
  switch (type) {
    case R_X86_64_64:
      return add_bits<uint64_t>(place, target);
    case R_X86_64_PC32:
      return add_bits<uint32_t>(place, target - here);
    case R_X86_64_PLT32:
      return add_bits<uint32_t>(place, address_of(&link.jump) + addend - here);
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
      return add_bits<uint32_t>(place, address_of(&link.address) + addend - here);
    default:
      break;
  }
#else
  constexpr int page_bits = 12;
  const auto set_page = [&](uint64_t address) {
    // ADRP holds the low 2 bits of the distance in pages at bit 29, and the other 19 at bit 5.
    const uint64_t pages = (address >> page_bits) - (here >> page_bits);
    add_bits<uint32_t>(place, ((pages & 3) << 29) | (((pages >> 2) & 0x7ffff) << 5));
  };
  const auto set_offset = [&](uint64_t address, int log2_size) {
    // The offset in the page goes at bit 10, in units of the size that is accessed.
    add_bits<uint32_t>(place, ((address % (1 << page_bits)) >> log2_size) << 10);
  };
  switch (type) {
    case R_AARCH64_ABS64:
      return add_bits<uint64_t>(place, target);
    case R_AARCH64_PREL32:
      return add_bits<uint32_t>(place, target - here);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      return add_bits<uint32_t>(place, ((address_of(&link.jump) - here) >> 2) & 0x3ffffff);
    case R_AARCH64_ADR_PREL_PG_HI21:
      return set_page(target);
    case R_AARCH64_ADR_GOT_PAGE:
      return set_page(address_of(&link.address));
    case R_AARCH64_LD64_GOT_LO12_NC:
      return set_offset(address_of(&link.address), 3);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
      return set_offset(target, 0);
    case R_AARCH64_LDST16_ABS_LO12_NC:
      return set_offset(target, 1);
    case R_AARCH64_LDST32_ABS_LO12_NC:
      return set_offset(target, 2);
    case R_AARCH64_LDST64_ABS_LO12_NC:
      return set_offset(target, 3);
    case R_AARCH64_LDST128_ABS_LO12_NC:
      return set_offset(target, 4);
    default:
      break;
  }
#endif
  unexpected("it has a relocation of type " + std::to_string(type));
}

template <class T>
std::vector<T> read_table(std::string_view object, uint64_t offset, uint64_t bytes) {
  if (offset > object.size() || bytes > object.size() - offset) unexpected("it is cut short");
  std::vector<T> table(bytes / sizeof(T));
  std::copy_n(object.data() + offset, table.size() * sizeof(T), reinterpret_cast<char*>(table.data()));
  return table;
}

std::shared_ptr<char> map_writable(size_t bytes) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<char*>(memory), [bytes](char* mapped) { munmap(mapped, bytes); }};
}

bool is_loaded(const Elf64_Shdr& section) { return (section.sh_flags & SHF_ALLOC) != 0; }

}  // namespace

std::vector<std::shared_ptr<const void>> load_object(std::string_view object,
                                                     const std::vector<std::string>& wanted) {
  const Elf64_Ehdr header = read_table<Elf64_Ehdr>(object, 0, sizeof(Elf64_Ehdr))[0];
  auto sections = read_table<Elf64_Shdr>(object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const auto symbol_table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (symbol_table == sections.end()) unexpected("it has no symbols");
  const auto symbols = read_table<Elf64_Sym>(object, symbol_table->sh_offset, symbol_table->sh_size);
  const char* const names = object.data() + sections.at(symbol_table->sh_link).sh_offset;

  // Kernels have no mutable data, so the links and all sections share one read-only mapping.
  size_t bytes = symbols.size() * sizeof(Link);
  for (Elf64_Shdr& section : sections) {
    if (!is_loaded(section)) continue;
    const size_t alignment = std::max<size_t>(section.sh_addralign, least_section_alignment);
    section.sh_addr = (bytes + alignment - 1) / alignment * alignment;
    bytes = section.sh_addr + section.sh_size;
  }
  const std::shared_ptr<char> memory = map_writable(bytes);
  for (const Elf64_Shdr& section : sections) {
    if (is_loaded(section) && section.sh_type != SHT_NOBITS)
      object.copy(memory.get() + section.sh_addr, section.sh_size, section.sh_offset);
  }

  Link* const links = reinterpret_cast<Link*>(memory.get());
  std::vector<std::shared_ptr<const void>> entries(wanted.size());
  for (size_t i = 1; i < symbols.size(); ++i) {
    const char* const name = names + symbols[i].st_name;
    const void* address = nullptr;
    if (symbols[i].st_shndx == SHN_UNDEF) {
      address = dlsym(RTLD_DEFAULT, name);
      if (address == nullptr)
        throw Error(std::string("a kernel calls '") + name + "', which this process does not export");
    } else if (symbols[i].st_shndx < sections.size()) {
      address = memory.get() + sections[symbols[i].st_shndx].sh_addr + symbols[i].st_value;
    }
    links[i] = {.address = address_of(address)};
    for (size_t j = 0; j < wanted.size(); ++j) {
      if (name == wanted[j]) entries[j] = {memory, address};
    }
  }
  for (size_t j = 0; j < wanted.size(); ++j) {
    if (!entries[j]) unexpected("it has no function " + wanted[j]);
  }

  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || !is_loaded(sections.at(section.sh_info))) continue;
    char* const start = memory.get() + sections[section.sh_info].sh_addr;
    for (const Elf64_Rela& each : read_table<Elf64_Rela>(object, section.sh_offset, section.sh_size)) {
      relocate(start + each.r_offset, ELF64_R_TYPE(each.r_info), links[ELF64_R_SYM(each.r_info)],
               each.r_addend);
    }
  }
  if (mprotect(memory.get(), bytes, PROT_READ | PROT_EXEC) != 0) {
    throw Error(std::string("this system does not let generated code run: ") + std::strerror(errno));
  }
  __builtin___clear_cache(memory.get(), memory.get() + bytes);
  return entries;
}

}  // namespace weft
