// The objects are LLVM's, in ELF for x86-64. They hold only code and constants, and refer to everything by
// distance, so linking is laying their sections end to end and filling in 32-bit distances.
//
// LLVM's own JIT takes longer to start and to link than a small kernel takes to compile, keeps three
// mappings for each object, and cannot give the result back as bytes.
#include "cpu/link.h"

#include "base/integer.h"
#include "runtime/code.h"

#include <elf.h>
#include <string.h>

#define AS_NAME(name) #name,
static const char *const LIBRARY[] = {FOR_EACH_LIBRARY_FUNCTION(AS_NAME)};

// The block starts with the table of library functions, and then a stub for each: jmp *entry(%rip).
enum { ENTRY_BYTES = 8, STUB_BYTES = 8, TABLE_BYTES = COUNT_OF(LIBRARY) * ENTRY_BYTES };
static const unsigned char INDIRECT_JUMP[] = {0xff, 0x25};

typedef struct {
    const char *name;
    int64_t offset;
} Symbol;

typedef struct {
    const char *file, *names;
    const Elf64_Shdr *sections;
    const Elf64_Sym *symbols;
    int section_count, symbol_count;
    int64_t *offsets; // Of each section in the block, or 0 if it is left out.
} Object;

static bool is_named(const void *symbol, const void *name) {
    return strcmp(((const Symbol *)symbol)->name, name) == 0;
}

static void define(Arena *arena, LinkedCode *code, Symbol symbol) {
    table_insert(arena, &code->symbols, hash_bytes(0, symbol.name, strlen(symbol.name)),
                 COPY_ARRAY(arena, Symbol, &symbol, 1));
}

int64_t linked_offset(const LinkedCode *code, const char *name, Error *error) {
    const Symbol *symbol = table_find(&code->symbols, hash_bytes(0, name, strlen(name)), is_named, name);
    if (!symbol)
        fail(error, "internal error: the generated code needs %s, which is not defined", name);
    return symbol ? symbol->offset : -1;
}

// Gives each section its place, and defines the object's symbols.
static Object place_object(Arena *arena, LinkedCode *code, const char *file) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file;
    Object object = {.file = file,
                     .sections = (const Elf64_Shdr *)(file + header->e_shoff),
                     .section_count = header->e_shnum,
                     .offsets = NEW_ARRAY(arena, int64_t, header->e_shnum)};
    for (int at = 0; at < object.section_count; at++) {
        const Elf64_Shdr *section = &object.sections[at];
        if (section->sh_type == SHT_PROGBITS && (section->sh_flags & SHF_ALLOC)) {
            object.offsets[at] = round_up(code->size, larger((int64_t)section->sh_addralign, 1));
            code->size = object.offsets[at] + (int64_t)section->sh_size;
        } else if (section->sh_type == SHT_SYMTAB) {
            object.symbols = (const Elf64_Sym *)(file + section->sh_offset);
            object.symbol_count = (int)(section->sh_size / sizeof(Elf64_Sym));
            object.names = file + object.sections[section->sh_link].sh_offset;
        }
    }
    for (const Elf64_Sym *symbol = object.symbols; symbol < object.symbols + object.symbol_count; symbol++)
        if (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL && symbol->st_shndx != SHN_UNDEF)
            define(arena, code,
                   (Symbol){object.names + symbol->st_name,
                            object.offsets[symbol->st_shndx] + (int64_t)symbol->st_value});
    return object;
}

static void put_distance(LinkedCode *code, int64_t place, int64_t target) {
    int32_t distance = (int32_t)(target - place);
    memcpy(code->bytes + place, &distance, sizeof distance);
}

static bool relocate(LinkedCode *code, const Object *object, int64_t base, Elf64_Rela relocation,
                     Error *error) {
    const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocation.r_info)];
    int kind = ELF64_R_TYPE(relocation.r_info);
    int64_t target = symbol->st_shndx == SHN_UNDEF
                         ? linked_offset(code, object->names + symbol->st_name, error)
                         : object->offsets[symbol->st_shndx] + (int64_t)symbol->st_value;
    if (kind != R_X86_64_PC32 && kind != R_X86_64_PLT32)
        return fail(error, "internal error: the generated code has a relocation of type %d", kind);
    put_distance(code, base + (int64_t)relocation.r_offset, target + relocation.r_addend);
    return !error->failed;
}

static bool fill_object(LinkedCode *code, const Object *object, Error *error) {
    for (int at = 0; at < object->section_count; at++)
        if (object->offsets[at])
            memcpy(code->bytes + object->offsets[at], object->file + object->sections[at].sh_offset,
                   object->sections[at].sh_size);
    for (int at = 0; at < object->section_count; at++) {
        const Elf64_Shdr *section = &object->sections[at];
        int64_t base = section->sh_type == SHT_RELA ? object->offsets[section->sh_info] : 0;
        const Elf64_Rela *relocations = (const Elf64_Rela *)(object->file + section->sh_offset);
        for (size_t next = 0; base && next < section->sh_size / sizeof *relocations; next++)
            if (!relocate(code, object, base, relocations[next], error))
                return false;
    }
    return true;
}

bool link_batches(Arena *arena, const Batches *batches, LinkedCode *code, Error *error) {
    *code = (LinkedCode){.size = TABLE_BYTES + COUNT_OF(LIBRARY) * STUB_BYTES};
    Object *objects = NEW_ARRAY(arena, Object, batches->count);
    for (int at = 0; at < batches->count; at++)
        objects[at] = place_object(arena, code, LLVMGetBufferStart(batches->items[at].output));
    if (code->size > INT32_MAX)
        return fail(error, "the program is over the limit of %d bytes of machine code", INT32_MAX);
    code->bytes = arena_try_allocate(arena, (size_t)code->size, error);
    if (!code->bytes)
        return false;
    for (int64_t at = 0; at < COUNT_OF(LIBRARY); at++) {
        int64_t stub = TABLE_BYTES + at * STUB_BYTES;
        memcpy(code->bytes + stub, INDIRECT_JUMP, sizeof INDIRECT_JUMP);
        put_distance(code, stub + (int64_t)sizeof INDIRECT_JUMP, at * ENTRY_BYTES - (int64_t)sizeof(int32_t));
        define(arena, code, (Symbol){LIBRARY[at], stub});
    }
    for (int at = 0; at < batches->count; at++)
        if (!fill_object(code, &objects[at], error))
            return false;
    return true;
}
