// Decodes one PTX instruction into what the simulator runs.
//
// An opcode is split at its dots, and each decoder takes the parts that it understands. A part left over
// makes the instruction unknown, so no modifier is ever silently ignored. Arithmetic is looked up by name in
// operations.c. An instruction with two results becomes two.
#include "base/integer.h"
#include "sim/reader.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_OPCODE = 64, LARGEST_FILE = 1 << 30 };

typedef struct {
    PtxReader *reader;
    char parts[LONGEST_OPCODE]; // Those not yet taken, each after a dot.
    Instruction instruction;
} Decoder;

static bool take_part(Decoder *decoder, const char *part) {
    size_t length = strlen(part);
    for (char *at = decoder->parts; (at = strchr(at, '.')); at++)
        if (at[1] == *part && strncmp(at + 1, part, length) == 0 &&
            (at[length + 1] == '.' || !at[length + 1])) {
            memmove(at, at + length + 1, strlen(at + length));
            return true;
        }
    return false;
}

// The number of the choice that is among the parts, or -1.
#define TAKE_ONE_OF(decoder, ...) take_choice(decoder, (const char *const[]){__VA_ARGS__, NULL})
static int take_choice(Decoder *decoder, const char *const *choices) {
    for (int at = 0; choices[at]; at++)
        if (take_part(decoder, choices[at]))
            return at;
    return -1;
}

static bool take_last_type(Decoder *decoder, ElementType *type) {
    char *dot = strrchr(decoder->parts, '.');
    if (!dot || !ptx_type((Word){dot + 1, (int)strlen(dot + 1)}, type))
        return false;
    *dot = 0;
    return true;
}

static Column column_at(PtxKernel *kernel, int32_t *place, int bytes) {
    if (!*place) {
        *place = (int32_t)kernel->file_bytes;
        kernel->file_bytes += LANES * bytes;
    }
    return (Column){*place, bytes};
}

static bool preset_matches(const void *entry, const void *key) {
    const Preset *left = entry, *right = key;
    return left->value == right->value && left->column.bytes == right->column.bytes;
}

static Column constant(PtxReader *reader, uint64_t value, int bytes) {
    Preset key = {{0, bytes}, value};
    uint64_t hash = hash_word((uint64_t)bytes, value);
    Preset *preset = table_find(&reader->constants, hash, preset_matches, &key);
    if (!preset) {
        column_at(reader->kernel, &key.column.place, bytes);
        preset = COPY_ARRAY(reader->arena, Preset, &key, 1);
        table_insert(reader->arena, &reader->constants, hash, preset);
        PUSH(reader->arena, &reader->kernel->constants, key);
    }
    return preset->column;
}

static bool read_register(PtxReader *reader, Column *column) {
    Word word = reader->word, stem = word;
    while (stem.length && isdigit((unsigned char)stem.text[stem.length - 1]))
        stem.length--;
    Symbol *symbol = ptx_name(reader, stem)->symbol;
    int64_t number = stem.length < word.length ? strtol(word.text + stem.length, NULL, 10) : INT64_MAX;
    if (!symbol || number >= symbol->count) {
        symbol = ptx_name(reader, word)->symbol;
        number = symbol ? symbol->count : 0;
    }
    if (!symbol || !symbol->is_register)
        return READ_FAIL(reader, "no register is named '%.*s'", word.length, word.text);
    *column = column_at(reader->kernel, &symbol->places[number], (int)symbol->bytes);
    ptx_take(reader);
    return true;
}

static bool accept_special(PtxReader *reader, Column *column) {
    static const char *const names[SPECIAL_COUNT] = {
        "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
        "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid"};
    for (int at = 0; at < SPECIAL_COUNT && strchr("tncl", reader->word.text[1]); at++)
        if (ptx_accept(reader, names[at])) {
            *column = column_at(reader->kernel, &reader->kernel->specials[at], 4);
            return true;
        }
    return false;
}

// Only loads, stores and conversions may name a register wider than their type.
static bool has_width(PtxReader *reader, Column column, int bytes, bool may_be_wider) {
    return column.bytes == bytes || (may_be_wider && column.bytes > bytes) ||
           READ_FAIL(reader, "expected a register of %d bytes, found one of %d", bytes, column.bytes);
}

static bool read_result(PtxReader *reader, int bytes, bool may_be_wider, Column *column) {
    *column = (Column){0, bytes};
    return ptx_accept(reader, "_") ||
           (read_register(reader, column) && has_width(reader, *column, bytes, may_be_wider));
}

static Symbol *accept_variable(PtxReader *reader) {
    Symbol *symbol = reader->word.text[0] == '%' ? NULL : ptx_name(reader, reader->word)->symbol;
    if (!symbol || symbol->is_register)
        return NULL;
    ptx_take(reader);
    return symbol;
}

static bool read_source(PtxReader *reader, int bytes, bool may_be_wider, Column *column) {
    uint64_t value = 0;
    Symbol *variable;
    if (reader->word.text[0] == '-' || isdigit((unsigned char)reader->word.text[0])) {
        if (!ptx_number(reader, &value))
            return false;
        *column = constant(reader, bytes == 1 && !may_be_wider ? value != 0 : value, bytes);
    } else if ((variable = accept_variable(reader))) {
        if (ptx_accept(reader, "+") && !ptx_number(reader, &value))
            return false;
        *column = constant(reader, ptx_address(reader, variable) + value, bytes);
    } else if (!(reader->word.text[0] == '%' && accept_special(reader, column)) &&
               !read_register(reader, column)) {
        return false;
    }
    return has_width(reader, *column, bytes, may_be_wider);
}

static bool read_next_source(PtxReader *reader, int bytes, Column *column) {
    return ptx_expect(reader, ",") && read_source(reader, bytes, false, column);
}

static void emit(Decoder *decoder) {
    PUSH(decoder->reader->arena, &decoder->reader->kernel->code, decoder->instruction);
}

static const Operation *operation_named(PtxReader *reader, const char *name) {
    return ptx_name(reader, (Word){name, (int)strlen(name)})->operation;
}

// Takes all the parts. An operation that is the same for either sign is listed once, on untyped bits.
static const Operation *take_operation(Decoder *decoder, const char *prefix) {
    char name[2 * LONGEST_OPCODE], *type = name;
    snprintf(name, sizeof name, "%s%s", prefix, decoder->parts + 1);
    for (char *at = name; (at = strchr(at, '.')); type = ++at)
        *at = '_';
    const Operation *operation = operation_named(decoder->reader, name);
    bool only_moves = strncmp(name, "mov", 3) == 0 || strncmp(name, "selp", 4) == 0;
    if (!operation && type != name && (*type == 's' || *type == 'u' || (*type == 'f' && only_moves))) {
        *type = 'b';
        operation = operation_named(decoder->reader, name);
    }
    if (operation)
        memset(decoder->parts, 0, 2);
    return operation;
}

// mov {low, high}, whole
static bool decode_unpack(Decoder *decoder, int bytes) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    Column high;
    if (!read_result(reader, bytes / 2, false, &instruction->result) || !ptx_expect(reader, ",") ||
        !read_result(reader, bytes / 2, false, &high) || !ptx_expect(reader, "}") ||
        !read_next_source(reader, bytes, instruction->operands))
        return false;
    instruction->function = operation_named(reader, bytes == 4 ? "cvt_u16_u32" : "cvt_u32_u64")->function;
    emit(decoder);
    instruction->function = operation_named(reader, bytes == 4 ? "high_b32" : "high_b64")->function;
    instruction->result = high;
    return true;
}

// mov whole, {low, high}
static bool decode_pack(Decoder *decoder, int bytes) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    instruction->function = operation_named(reader, bytes == 4 ? "pack_b32" : "pack_b64")->function;
    return read_source(reader, bytes / 2, false, &instruction->operands[0]) &&
           read_next_source(reader, bytes / 2, &instruction->operands[1]) && ptx_expect(reader, "}");
}

static bool decode_operation(Decoder *decoder) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    if (strncmp(decoder->parts, ".cvt", 4) != 0)
        take_part(decoder, "rn");
    Decoder copy = *decoder;
    const Operation *operation = take_operation(decoder, "");
    if (!operation)
        return false;
    int bytes = operation->result_bytes;
    bool may_pack = strncmp(operation->name, "mov", 3) == 0 && bytes >= 4;
    if (may_pack && ptx_accept(reader, "{"))
        return decode_unpack(decoder, bytes);
    if (!read_result(reader, bytes, false, &instruction->result))
        return false;
    const Operation *second = ptx_accept(reader, "|") ? take_operation(&copy, "second_") : NULL;
    if ((second && !read_result(reader, bytes, false, &instruction->second_result)) ||
        !ptx_expect(reader, ","))
        return false;
    if (may_pack && ptx_accept(reader, "{"))
        return decode_pack(decoder, bytes);
    for (int at = 0; at < operation->source_count; at++)
        if ((at && !ptx_expect(reader, ",")) ||
            !read_source(reader, operation->source_bytes[at], false, &instruction->operands[at]))
            return false;
    instruction->function = operation->function;
    if (second) {
        emit(decoder);
        instruction->function = second->function;
        instruction->result = instruction->second_result;
    }
    return true;
}

static bool decode_conversion(Decoder *decoder) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    Decoder whole = *decoder;
    const Operation *direct = take_operation(&whole, "cvt_");
    if (direct && (direct->source_count == 2 || strstr(decoder->parts, ".tf32"))) {
        snprintf(whole.parts, sizeof whole.parts, ".cvt%.*s", LONGEST_OPCODE - 5, decoder->parts);
        *decoder = whole;
        return decode_operation(decoder);
    }
    int to_integer = TAKE_ONE_OF(decoder, "rni", "rzi", "rmi", "rpi");
    instruction->is_integral = to_integer >= 0;
    instruction->mode =
        to_integer >= 0 ? to_integer : (int)larger(TAKE_ONE_OF(decoder, "rn", "rz", "rm", "rp"), 0);
    instruction->is_saturating = take_part(decoder, "sat");
    if (!take_last_type(decoder, &instruction->source_type) || !take_last_type(decoder, &instruction->type) ||
        !read_result(reader, type_bytes(instruction->type), true, &instruction->result) ||
        !ptx_expect(reader, ",") ||
        !read_source(reader, type_bytes(instruction->source_type), true, instruction->operands))
        return false;
    if (direct && direct->result_bytes == instruction->result.bytes &&
        direct->source_bytes[0] == instruction->operands[0].bytes)
        instruction->function = direct->function;
    else
        instruction->action = DO_CONVERT;
    return true;
}

static Space take_space(Decoder *decoder) {
    return (Space)(TAKE_ONE_OF(decoder, "global", "shared", "local", "param") + 1);
}

static uint64_t window_of(Space space) {
    return space == SPACE_SHARED ? SHARED_WINDOW : space == SPACE_LOCAL ? LOCAL_WINDOW : 0;
}

static bool decode_address_conversion(Decoder *decoder) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    instruction->function =
        operation_named(reader, take_part(decoder, "to") ? "sub_b64" : "add_b64")->function;
    Space space = take_space(decoder);
    instruction->operands[1] = constant(reader, window_of(space), 8);
    return space != SPACE_GENERIC && space != SPACE_PARAMETER && take_part(decoder, "u64") &&
           read_result(reader, 8, false, &instruction->result) &&
           read_next_source(reader, 8, instruction->operands);
}

static bool read_address(Decoder *decoder) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    Space space = (Space)instruction->mode;
    uint64_t start = 0, offset = 0;
    if (!ptx_expect(reader, "["))
        return false;
    Symbol *variable = accept_variable(reader);
    if (variable ? variable->space != space && (space != SPACE_GENERIC || !window_of(variable->space))
                 : space == SPACE_PARAMETER)
        return READ_FAIL(reader, "the address is not of a variable in the instruction's space");
    if (variable) {
        start = ptx_address(reader, variable) + (space == SPACE_GENERIC ? window_of(variable->space) : 0);
        instruction->base = constant(reader, 0, 8);
    } else if (!read_source(reader, window_of(space) ? 4 : 8, true, &instruction->base)) {
        return false;
    }
    if (ptx_accept(reader, "+") && !ptx_number(reader, &offset))
        return false;
    instruction->offset = (int64_t)(start + offset);
    int bytes = instruction->elements * type_bytes(instruction->type);
    if (variable && space == SPACE_PARAMETER) {
        instruction->offset &= (1 << VARIABLE_SHIFT) - 1;
        if (offset > (uint64_t)variable->bytes || (int64_t)offset + bytes > variable->bytes ||
            instruction->offset % bytes)
            return READ_FAIL(reader, "the load is misaligned or outside %s", variable->name->word.text);
    }
    if (space == SPACE_SHARED || space == SPACE_GENERIC)
        reader->kernel->shared_grain = (int)smaller(reader->kernel->shared_grain, bytes);
    return ptx_expect(reader, "]");
}

static bool read_elements(Decoder *decoder) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    bool has_braces = ptx_accept(reader, "{");
    for (int at = 0; at < instruction->elements; at++)
        if ((at && !ptx_expect(reader, ",")) ||
            !(instruction->action == DO_LOAD ? read_result : read_source)(
                reader, type_bytes(instruction->type), true, &instruction->operands[at]))
            return false;
    return !has_braces || ptx_expect(reader, "}");
}

static bool decode_access(Decoder *decoder, Action action) {
    Instruction *instruction = &decoder->instruction;
    instruction->action = action;
    instruction->mode = (int)take_space(decoder);
    instruction->is_noncoherent =
        action == DO_LOAD && instruction->mode == SPACE_GLOBAL && take_part(decoder, "nc");
    decoder->reader->kernel->has_noncoherent_load |= instruction->is_noncoherent;
    instruction->elements = 1 << (TAKE_ONE_OF(decoder, "v2", "v4") + 1);
    take_part(decoder, "volatile");
    if (!take_last_type(decoder, &instruction->type) ||
        instruction->elements * type_bytes(instruction->type) > 16)
        return false;
    if (action == DO_LOAD)
        return read_elements(decoder) && ptx_expect(decoder->reader, ",") && read_address(decoder);
    return instruction->mode != SPACE_PARAMETER && read_address(decoder) &&
           ptx_expect(decoder->reader, ",") && read_elements(decoder);
}

// Takes all the parts, if they are just these.
static bool take_all(Decoder *decoder, const char *parts) {
    bool are_equal = strcmp(decoder->parts, parts) == 0;
    if (are_equal)
        *decoder->parts = 0;
    return are_equal;
}

// Each lane loads the row that it names, and then the warp deals the rows out.
static bool decode_squares(Decoder *decoder) {
    Instruction *instruction = &decoder->instruction;
    instruction->is_transposed = take_part(decoder, "trans");
    instruction->action = DO_LOAD;
    instruction->mode = SPACE_SHARED;
    instruction->type = TYPE_U32;
    instruction->elements = 4;
    if (!take_all(decoder, ".sync.aligned.m8n8.x4.shared.b16") || !read_elements(decoder) ||
        !ptx_expect(decoder->reader, ",") || !read_address(decoder))
        return false;
    emit(decoder);
    instruction->action = DO_DEAL_SQUARES;
    return true;
}

static bool decode_matrix_product(Decoder *decoder) {
    Instruction *instruction = &decoder->instruction;
    instruction->source_type =
        take_all(decoder, ".sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")     ? TYPE_F16
        : take_all(decoder, ".sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32") ? TYPE_BF16
        : take_all(decoder, ".sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")  ? TYPE_F32
        : take_all(decoder, ".sync.aligned.m16n8k32.row.col.s32.s8.s8.s32")     ? TYPE_S8
                                                                                : TYPE_COUNT;
    if (instruction->source_type == TYPE_COUNT)
        return false;
    instruction->type = instruction->source_type == TYPE_S8 ? TYPE_S32 : TYPE_F32;
    Column *fragments = NEW_ARRAY(decoder->reader->arena, Column, 14);
    instruction->fragments = fragments;
    for (int list = 0; list < 4; list++, fragments += instruction->elements) {
        instruction->elements = list == 2 ? 2 : 4;
        instruction->action = list ? DO_MULTIPLY_MATRICES : DO_LOAD; // The first list is of results.
        if ((list && !ptx_expect(decoder->reader, ",")) || !read_elements(decoder))
            return false;
        memcpy(fragments, instruction->operands, (size_t)instruction->elements * sizeof *fragments);
    }
    return true;
}

static bool decode_atomic(Decoder *decoder, bool has_result) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    Space space = take_space(decoder);
    // Atomics run one at a time, which satisfies every ordering and scope.
    TAKE_ONE_OF(decoder, "relaxed", "acquire", "release", "acq_rel");
    TAKE_ONE_OF(decoder, "cta", "gpu", "sys");
    take_part(decoder, "noftz");
    const char *known = ".add.and.or.xor.min.max.inc.dec.exch.cas.", *type = strrchr(decoder->parts, '.');
    if (!type || type == decoder->parts ||
        !memmem(known, strlen(known), decoder->parts, (size_t)(type + 1 - decoder->parts)))
        return false;
    // The manual has f32 additions in global memory flush subnormals.
    bool flushes = space != SPACE_SHARED && strcmp(decoder->parts, ".add.f32") == 0;
    const Operation *operation = take_operation(decoder, flushes ? "flushing_" : "");
    if (!operation || space == SPACE_LOCAL || space == SPACE_PARAMETER)
        return false;
    int bytes = operation->result_bytes;
    instruction->action = DO_ATOMIC;
    instruction->mode = (int)space;
    instruction->function = operation->function;
    instruction->elements = 1;
    instruction->type = integer_type(8 * bytes, false);
    instruction->result.bytes = bytes;
    reader->kernel->has_global_atomic |= space != SPACE_SHARED;
    if (has_result && !(read_result(reader, bytes, false, &instruction->result) && ptx_expect(reader, ",")))
        return false;
    return read_address(decoder) && read_next_source(reader, bytes, &instruction->operands[0]) &&
           (operation->source_count < 3 || read_next_source(reader, bytes, &instruction->operands[1]));
}

static bool decode_shuffle(Decoder *decoder) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    instruction->action = DO_SHUFFLE;
    instruction->mode = TAKE_ONE_OF(decoder, "up", "down", "bfly", "idx");
    bool is_read = instruction->mode >= 0 && take_part(decoder, "sync") && take_part(decoder, "b32") &&
                   read_result(reader, 4, false, &instruction->result) &&
                   (!ptx_accept(reader, "|") || read_result(reader, 1, false, &instruction->second_result));
    for (int at = 0; at < 4 && is_read; at++)
        is_read = read_next_source(reader, 4, &instruction->operands[at]);
    return is_read;
}

static bool decode_vote(Decoder *decoder, int mode) {
    PtxReader *reader = decoder->reader;
    Instruction *instruction = &decoder->instruction;
    instruction->action = DO_VOTE;
    instruction->mode = mode;
    if (mode < 0 || !take_part(decoder, mode >= VOTE_BALLOT ? "b32" : "pred") ||
        !read_result(reader, mode >= VOTE_BALLOT ? 4 : 1, false, &instruction->result))
        return false;
    return mode == VOTE_ACTIVE ||
           (take_part(decoder, "sync") && read_next_source(reader, 1, &instruction->operands[0]) &&
            read_next_source(reader, 4, &instruction->operands[3]));
}

static bool decode_branch(Decoder *decoder, bool has_label) {
    PtxReader *reader = decoder->reader;
    take_part(decoder, "uni");
    decoder->instruction.action = DO_BRANCH;
    PUSH(reader->arena, &reader->jumps,
         (Jump){reader->kernel->code.count, has_label ? ptx_name(reader, ptx_take(reader)) : NULL});
    return true;
}

static bool decode_barrier(Decoder *decoder) {
    uint64_t number;
    take_part(decoder, "aligned");
    decoder->instruction.action = DO_BARRIER;
    decoder->reader->kernel->has_barrier = true;
    return take_part(decoder, "sync") && ptx_number(decoder->reader, &number);
}

static bool decode_parts(Decoder *decoder) {
    if (take_part(decoder, "ld"))
        return decode_access(decoder, DO_LOAD);
    if (take_part(decoder, "st"))
        return decode_access(decoder, DO_STORE);
    if (take_part(decoder, "cvt"))
        return decode_conversion(decoder);
    if (take_part(decoder, "cvta"))
        return decode_address_conversion(decoder);
    if (take_part(decoder, "ldmatrix"))
        return decode_squares(decoder);
    if (take_part(decoder, "mma"))
        return decode_matrix_product(decoder);
    if (take_part(decoder, "shfl"))
        return decode_shuffle(decoder);
    if (take_part(decoder, "vote"))
        return decode_vote(decoder, TAKE_ONE_OF(decoder, "all", "any", "uni", "ballot"));
    if (take_part(decoder, "activemask"))
        return decode_vote(decoder, VOTE_ACTIVE);
    if (TAKE_ONE_OF(decoder, "bar", "barrier") >= 0)
        return decode_barrier(decoder);
    int choice;
    if ((choice = TAKE_ONE_OF(decoder, "atom", "red")) >= 0)
        return decode_atomic(decoder, choice == 0);
    if ((choice = TAKE_ONE_OF(decoder, "bra", "ret", "exit")) >= 0)
        return decode_branch(decoder, choice == 0);
    if (!take_part(decoder, "trap"))
        return decode_operation(decoder);
    decoder->instruction.action = DO_TRAP;
    return true;
}

bool ptx_decode(PtxReader *reader) {
    Decoder decoder = {.reader = reader, .instruction.line = reader->line};
    if (ptx_accept(reader, "@")) {
        Column guard = {0};
        decoder.instruction.is_guard_negated = ptx_accept(reader, "!");
        if (!read_register(reader, &guard) || !has_width(reader, guard, 1, false))
            return false;
        decoder.instruction.guard = guard.place;
    }
    Word opcode = ptx_take(reader);
    bool fits = opcode.length < LONGEST_OPCODE - 1;
    decoder.parts[0] = '.';
    memcpy(decoder.parts + 1, opcode.text, fits ? (size_t)opcode.length : 0);
    if (!fits || !decode_parts(&decoder) || decoder.parts[0])
        return fail_at(reader->error, (Position){.line = decoder.instruction.line, .column = 1},
                       "unknown instruction '%.*s'", opcode.length, opcode.text);
    if (reader->kernel->file_bytes > LARGEST_FILE)
        return READ_FAIL(reader, "a warp's registers take over %d bytes", LARGEST_FILE);
    emit(&decoder);
    return ptx_expect(reader, ";");
}
