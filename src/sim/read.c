// Reads a PTX module: its words, declarations, scopes and labels. Instructions are left to decode.c.
//
// It takes the PTX that LLVM emits for kernels without calls, and refuses the rest by name. It does not
// check all that ptxas would.
#include "base/integer.h"
#include "sim/reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_REGISTERS = 1 << 22, MOST_VARIABLES = 4000, LARGEST_DECLARATION = 1 << 30 };

static void skip_blanks(PtxReader *reader) {
    const char *at = reader->rest;
    for (bool in_comment = false; *at; at++) {
        reader->line += *at == '\n';
        if (at[0] == (in_comment ? '*' : '/') && at[1] == (in_comment ? '/' : '*')) {
            in_comment = !in_comment;
            at++;
        } else if (!in_comment && at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n") - 1;
        } else if (!in_comment && !isspace((unsigned char)*at)) {
            break;
        }
    }
    reader->rest = at;
}

Word ptx_take(PtxReader *reader) {
    Word taken = reader->word;
    skip_blanks(reader);
    const char *start = reader->rest, *end = start;
    while (isalnum((unsigned char)*end) || *end == '_' || *end == '$' || *end == '%' || *end == '.')
        end++;
    if (end == start && *end)
        end++;
    reader->word = (Word){start, (int)(end - start)};
    reader->rest = end;
    return taken;
}

static bool spells(Word word, const char *text) {
    return word.text[0] == text[0] && strncmp(word.text, text, (size_t)word.length) == 0 &&
           !text[word.length];
}

bool ptx_accept(PtxReader *reader, const char *text) {
    if (!spells(reader->word, text))
        return false;
    ptx_take(reader);
    return true;
}

static bool fail_expecting(PtxReader *reader, const char *wanted) {
    return READ_FAIL(reader, "expected %s, found '%.*s'", wanted, reader->word.length, reader->word.text);
}

bool ptx_expect(PtxReader *reader, const char *text) {
    return ptx_accept(reader, text) || fail_expecting(reader, text);
}

bool ptx_number(PtxReader *reader, uint64_t *value) {
    bool is_negative = ptx_accept(reader, "-");
    const char *text = reader->word.text;
    bool is_float = text[0] == '0' && (tolower(text[1]) == 'f' || tolower(text[1]) == 'd');
    char *end;
    *value = is_float ? strtoull(text + 2, &end, 16) : strtoull(text, &end, 0);
    if (!isdigit((unsigned char)*text) || end + (*end == 'U') != text + reader->word.length)
        return fail_expecting(reader, "a number");
    *value = is_negative ? -*value : *value;
    ptx_take(reader);
    return true;
}

static bool read_size(PtxReader *reader, int64_t limit, int64_t *size) {
    uint64_t value;
    if (!ptx_number(reader, &value))
        return false;
    *size = (int64_t)value;
    return (value && value <= (uint64_t)limit) || READ_FAIL(reader, "a size must be from 1 to %ld", limit);
}

bool ptx_type(Word word, ElementType *type) {
    static const ElementType types[] = {TYPE_U8,  TYPE_U16, TYPE_U32,  TYPE_U64, TYPE_S8,  TYPE_S16, TYPE_S32,
                                        TYPE_S64, TYPE_F16, TYPE_BF16, TYPE_F32, TYPE_F64, TYPE_PRED};
    for (int at = 0; at < COUNT_OF(types) && word.length > 1; at++) {
        const char *name = type_info[types[at]].name;
        if ((word.text[0] == name[0] || (word.text[0] == 'b' && name[0] == 'u')) &&
            spells((Word){word.text + 1, word.length - 1}, name + 1)) {
            *type = types[at];
            return true;
        }
    }
    return false;
}

static bool read_type_bytes(PtxReader *reader, int64_t *bytes) {
    ElementType type;
    if (reader->word.text[0] != '.' ||
        !ptx_type((Word){reader->word.text + 1, reader->word.length - 1}, &type))
        return fail_expecting(reader, "a type");
    *bytes = type_bytes(type);
    ptx_take(reader);
    return true;
}

static bool name_matches(const void *entry, const void *key) {
    const Word *left = &((const Name *)entry)->word, *right = key;
    return left->length == right->length && memcmp(left->text, right->text, (size_t)left->length) == 0;
}

Name *ptx_name(PtxReader *reader, Word word) {
    uint64_t hash = hash_bytes(0, word.text, (size_t)word.length);
    Name *name = table_find(&reader->names, hash, name_matches, &word);
    if (!name) {
        char *text = memcpy(NEW_ARRAY(reader->arena, char, word.length + 1), word.text, (size_t)word.length);
        name = NEW(reader->arena, Name);
        name->word = (Word){text, word.length};
        table_insert(reader->arena, &reader->names, hash, name);
    }
    return name;
}

static Symbol *declare(PtxReader *reader, Symbol meaning) {
    Symbol *symbol = COPY_ARRAY(reader->arena, Symbol, &meaning, 1);
    symbol->name = ptx_name(reader, ptx_take(reader));
    symbol->hidden = symbol->name->symbol;
    symbol->name->symbol = symbol;
    PUSH(reader->arena, &reader->symbols, symbol);
    return symbol;
}

static void close_scope(PtxReader *reader) {
    for (Symbol *symbol; (symbol = reader->symbols.items[--reader->symbols.count]);)
        symbol->name->symbol = symbol->hidden;
}

// A variable takes room only in the kernels that use it.
uint64_t ptx_address(PtxReader *reader, Symbol *variable) {
    PtxKernel *kernel = reader->kernel;
    if (variable->owner == kernel)
        return variable->address;
    Layout *layout = variable->space == SPACE_SHARED  ? &kernel->shared
                     : variable->space == SPACE_LOCAL ? &kernel->local
                                                      : &kernel->parameters;
    int64_t begin = round_up(layout->bytes, variable->alignment);
    layout->bytes = begin + variable->bytes;
    PUSH(reader->arena, &layout->variables, (Extent){begin, layout->bytes});
    kernel->has_dynamic_shared |= variable->space == SPACE_SHARED && !variable->bytes;
    variable->owner = kernel;
    variable->address = ((uint64_t)layout->variables.count << VARIABLE_SHIFT) + (uint64_t)begin;
    return variable->address;
}

static Symbol *read_variable(PtxReader *reader, Space space) {
    Symbol meaning = {.space = space};
    if ((ptx_accept(reader, ".align") && !read_size(reader, LARGEST_DECLARATION, &meaning.alignment)) ||
        !read_type_bytes(reader, &meaning.bytes))
        return NULL;
    meaning.alignment = larger(meaning.alignment, meaning.bytes);
    Symbol *symbol = declare(reader, meaning);
    for (int64_t count = 0; symbol->bytes && ptx_accept(reader, "["); symbol->bytes *= count) {
        if (space == SPACE_SHARED && ptx_accept(reader, "]")) // The launch gives its size.
            count = 0;
        else if (!read_size(reader, LARGEST_DECLARATION / symbol->bytes, &count) || !ptx_expect(reader, "]"))
            return NULL;
    }
    return symbol;
}

static bool read_registers(PtxReader *reader) {
    Symbol meaning = {.is_register = true};
    if (!read_type_bytes(reader, &meaning.bytes))
        return false;
    do {
        Symbol *symbol = declare(reader, meaning);
        if (ptx_accept(reader, "<") &&
            !(read_size(reader, MOST_REGISTERS, &symbol->count) && ptx_expect(reader, ">")))
            return false;
        symbol->places = NEW_ARRAY(reader->arena, int32_t, symbol->count + 1);
    } while (arena_has_room(reader->arena, reader->error) && ptx_accept(reader, ","));
    return ptx_expect(reader, ";");
}

static bool skip_past(PtxReader *reader, const char *end) {
    while (reader->word.length && !spells(reader->word, end))
        ptx_take(reader);
    return ptx_expect(reader, end);
}

static bool read_statement(PtxReader *reader) {
    if (ptx_accept(reader, ".reg"))
        return read_registers(reader);
    if (ptx_accept(reader, ".shared"))
        return read_variable(reader, SPACE_SHARED) && ptx_expect(reader, ";");
    if (ptx_accept(reader, ".local"))
        return read_variable(reader, SPACE_LOCAL) && ptx_expect(reader, ";");
    if (ptx_accept(reader, ".pragma"))
        return skip_past(reader, ";");
    if (!reader->word.length)
        return fail_expecting(reader, "}");
    if (*reader->rest != ':')
        return ptx_decode(reader);
    Name *label = ptx_name(reader, ptx_take(reader));
    label->label_owner = reader->kernel;
    label->label = reader->kernel->code.count;
    return ptx_expect(reader, ":");
}

static bool read_body(PtxReader *reader) {
    for (int depth = 1; depth;) {
        if (ptx_accept(reader, "{")) {
            PUSH(reader->arena, &reader->symbols, NULL);
            depth++;
        } else if (ptx_accept(reader, "}")) {
            close_scope(reader);
            depth--;
        } else if (!read_statement(reader)) {
            return false;
        }
        if (!arena_has_room(reader->arena, reader->error))
            return false;
    }
    PtxKernel *kernel = reader->kernel;
    FOR_EACH (jump, reader->jumps) {
        Instruction *branch = &kernel->code.items[jump->instruction];
        if (jump->label && jump->label->label_owner != kernel)
            return fail_at(reader->error, (Position){.line = branch->line, .column = 1},
                           "no label is named %s", jump->label->word.text);
        branch->target = jump->label ? jump->label->label : kernel->code.count;
    }
    if (larger(kernel->shared.variables.count, kernel->local.variables.count) > MOST_VARIABLES)
        return READ_FAIL(reader, "%s has over %d variables", kernel->name, MOST_VARIABLES);
    if (kernel->has_dynamic_shared && kernel->shared.variables.count > 1)
        return READ_FAIL(reader, "%s has other shared variables beside a dynamic one", kernel->name);
    ptx_find_joins(reader->arena, kernel);
    return true;
}

static bool read_kernel(PtxReader *reader) {
    PtxKernel *kernel = reader->kernel = NEW(reader->arena, PtxKernel);
    *kernel = (PtxKernel){.name = ptx_name(reader, ptx_take(reader))->word.text,
                          .file_bytes = COLUMN_BYTES,
                          .parameter_limit = reader->version >= 81 ? 32764 : 4096,
                          .shared_grain = 16};
    reader->constants = (Table){0};
    reader->jumps.count = 0;
    PUSH(reader->arena, &reader->symbols, NULL);
    if (ptx_accept(reader, "(") && !ptx_accept(reader, ")")) {
        do {
            Symbol *parameter = ptx_expect(reader, ".param") ? read_variable(reader, SPACE_PARAMETER) : NULL;
            if (!parameter || !arena_has_room(reader->arena, reader->error))
                return false;
            ptx_address(reader, parameter);
        } while (ptx_accept(reader, ","));
        if (!ptx_expect(reader, ")"))
            return false;
    }
    for (int64_t size; !ptx_accept(reader, "{");) {
        if (ptx_accept(reader, ".minnctapersm") || ptx_accept(reader, ".maxnreg")) {
            ptx_take(reader);
            continue;
        }
        if (!ptx_accept(reader, ".maxntid"))
            return fail_expecting(reader, "{");
        kernel->most_threads = 1;
        do {
            if (!read_size(reader, LARGEST_DECLARATION / kernel->most_threads, &size))
                return false;
            kernel->most_threads *= size;
        } while (ptx_accept(reader, ","));
    }
    return read_body(reader);
}

static bool read_header(PtxReader *reader) {
    if (!ptx_expect(reader, ".version"))
        return false;
    char *end;
    long major = strtol(ptx_take(reader).text, &end, 10);
    reader->version = 10 * (int)smaller(major, 99) + (*end == '.' ? end[1] - '0' : 0);
    if (!ptx_expect(reader, ".target"))
        return false;
    if (strncmp(reader->word.text, "sm_", 3) != 0 || strtol(reader->word.text + 3, NULL, 10) > 90)
        return fail_expecting(reader, "a target up to sm_90");
    ptx_take(reader);
    return ptx_expect(reader, ".address_size") && ptx_expect(reader, "64");
}

bool ptx_read(Arena *arena, const char *text, PtxKernels *kernels, Error *error) {
    PtxReader reader = {.arena = arena, .error = error, .rest = text, .line = 1};
    int count;
    const Operation *operations = ptx_operations(&count);
    for (const Operation *operation = operations; operation < operations + count; operation++)
        ptx_name(&reader, (Word){operation->name, (int)strlen(operation->name)})->operation = operation;
    ptx_take(&reader);
    if (!read_header(&reader))
        return false;
    while (reader.word.length && arena_has_room(arena, error)) {
        if (!ptx_accept(&reader, ".visible"))
            ptx_accept(&reader, ".extern");
        if (ptx_accept(&reader, ".shared")) {
            if (!read_variable(&reader, SPACE_SHARED) || !ptx_expect(&reader, ";"))
                return false;
        } else if (ptx_expect(&reader, ".entry") && read_kernel(&reader)) {
            PUSH(arena, kernels, reader.kernel);
        } else {
            return false;
        }
    }
    return !error->failed;
}
