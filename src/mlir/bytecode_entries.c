// The bytecode's attributes, types and locations. Each starts with a code of its dialect's choosing.
//
// Of the builtin dialect only locations and what a module's attributes need are decoded. Its tensor types
// occur only on ops that pass their operands on.
#include "mlir/bytecode_reader.h"

#include "base/integer.h"
#include "ir/verify.h"

#include <limits.h>
#include <string.h>

enum {
    BUILTIN_LIST = 0,
    BUILTIN_DICTIONARY = 1,
    BUILTIN_STRING = 2,
    BUILTIN_INTEGER = 8,
    BUILTIN_CALL_SITE = 10,
    BUILTIN_FILE_PLACE = 11,
    BUILTIN_FUSED_PLACES = 12,
    BUILTIN_FUSED_PLACES_WITH_DATA = 13,
    BUILTIN_NAMED_PLACE = 14,
    BUILTIN_FILE_RANGE = 22,
};
enum { BUILTIN_INTEGER_TYPE = 0 };

enum {
    VHLO_LIST = 1,
    VHLO_BOOLEAN = 2,
    VHLO_DIRECTION = 3,
    VHLO_COMPARISON = 4,
    VHLO_API_VERSION = 5,
    VHLO_DICTIONARY = 6,
    VHLO_FFT = 7,
    VHLO_FLOAT = 8,
    VHLO_INTEGER = 9,
    VHLO_ALIAS = 10,
    VHLO_PRECISION = 11,
    VHLO_ALGORITHM = 12,
    VHLO_DISTRIBUTION = 13,
    VHLO_STRING = 14,
    VHLO_TENSOR = 15,
    VHLO_TRANSPOSE = 16,
    VHLO_TYPE = 17,
};
enum {
    VHLO_COMPLEX_TYPE = 1,
    VHLO_FUNCTION_TYPE = 8,
    VHLO_TENSOR_TYPE = 20,
    VHLO_ENCODED_TENSOR_TYPE = 21,
    VHLO_TOKEN_TYPE = 22,
    VHLO_TUPLE_TYPE = 23,
    VHLO_FUTURE_TYPE = 42,
};

#define SCALAR(name) {MLIR_TYPE_SCALAR, .shape.type = TYPE_##name}
#define UNSUPPORTED(what) {MLIR_TYPE_UNSUPPORTED, .flaw = (what)}

// The types that a code alone tells.
// clang-format off
static const MlirType vhlo_types[] = {
    [0] = SCALAR(PRED), [2] = SCALAR(BF16), [3] = SCALAR(F16), [4] = SCALAR(F32), [5] = SCALAR(F64),
    [6] = SCALAR(F8E4M3FN), [7] = SCALAR(F8E5M2), [9] = SCALAR(S64),
    [10] = SCALAR(S4), [11] = SCALAR(S8), [12] = SCALAR(S16), [13] = SCALAR(S32), [14] = SCALAR(S64),
    [15] = SCALAR(U4), [16] = SCALAR(U8), [17] = SCALAR(U16), [18] = SCALAR(U32), [19] = SCALAR(U64),
    [VHLO_TOKEN_TYPE] = {.kind = MLIR_TYPE_TOKEN},
    [24] = UNSUPPORTED("a quantized type"), [25] = UNSUPPORTED("a dynamic shape"),
    [26] = UNSUPPORTED("a witness"),
    [27] = SCALAR(F8E4M3FNUZ), [28] = SCALAR(F8E5M2FNUZ), [29] = SCALAR(F8E4M3B11FNUZ),
    [30] = UNSUPPORTED("a quantized type"), [31] = SCALAR(S2), [32] = SCALAR(U2),
    [34] = UNSUPPORTED("the type tf32"), [35] = SCALAR(F8E4M3), [36] = SCALAR(F8E3M4), [37] = SCALAR(F4E2M1FN),
    [38] = UNSUPPORTED("the type f6E2M3FN"), [39] = UNSUPPORTED("the type f6E3M2FN"), [40] = SCALAR(F8E8M0FNU),
    [41] = UNSUPPORTED("a buffer type"),
};
// clang-format on

enum { MOST_ENUMERATORS = 6 };
static const char *const enumerators[][MOST_ENUMERATORS] = {
    [VHLO_DIRECTION] = {"EQ", "NE", "GE", "GT", "LE", "LT"},
    [VHLO_COMPARISON] = {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"},
    [VHLO_FFT] = {"FFT", "IFFT", "RFFT", "IRFFT"},
    [VHLO_PRECISION] = {"DEFAULT", "HIGH", "HIGHEST"},
    [VHLO_ALGORITHM] = {"DEFAULT", "THREE_FRY", "PHILOX"},
    [VHLO_DISTRIBUTION] = {"INVALID", "UNIFORM", "NORMAL"},
    [VHLO_TRANSPOSE] = {"TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"},
};

static const MlirType unknown_type = UNSUPPORTED("an unknown type"), pred_type = SCALAR(PRED),
                      index_type = SCALAR(S64);
static const MlirAttribute opaque = {.kind = MLIR_OPAQUE};

// Heights bound the walks of those who use an entry; the depth bounds this recursion, and so ends a cycle.
static Entry *entry_at(Decoder *decoder, Entries *table, const Bytes *place, uint64_t index,
                       void (*decode)(Decoder *decoder, Entry *entry, Bytes *bytes)) {
    if (!is_in_table(decoder, place, index, table->count))
        return NULL;
    Entry *entry = &table->items[index];
    if (!entry->height && decoder->entry_depth < MAX_MLIR_NESTING) {
        int tallest = decoder->tallest;
        decoder->tallest = 0;
        decoder->entry_depth++;
        Bytes bytes = entry->bytes;
        if (entry->dialect != DIALECT_OTHER)
            decode(decoder, entry, &bytes);
        decoder->entry_depth--;
        entry->height = decoder->tallest + 1;
        decoder->tallest = tallest;
    }
    if (!entry->height || entry->height > MAX_MLIR_NESTING)
        fail(decoder->error, "attributes, types or locations nest over %d deep", MAX_MLIR_NESTING);
    decoder->tallest = (int)larger(decoder->tallest, entry->height);
    return decoder->error->failed ? NULL : entry;
}

// ---- Types

static const MlirType *take_type(Decoder *decoder, Bytes *bytes) {
    return type_at(decoder, bytes, take_number(decoder, bytes));
}

static void take_items(Decoder *decoder, Bytes *bytes, MlirType *type) {
    FOR_EACH_STORED (decoder, bytes) {
        const MlirType *item = take_type(decoder, bytes);
        PUSH(decoder->scratch, &type->items, item);
    }
}

static MlirType take_tensor_type(Decoder *decoder, Bytes *bytes) {
    IntegerBuffer *sizes = NEW(decoder->scratch, IntegerBuffer);
    FOR_EACH_STORED (decoder, bytes) {
        int64_t size = take_signed(decoder, bytes);
        if (size == INT64_MIN)
            return (MlirType)UNSUPPORTED("a dynamic shape");
        if (sizes->count == MAX_RANK)
            return (MlirType)UNSUPPORTED("a rank over 64");
        append(sizes, size);
    }
    const MlirType *element = take_type(decoder, bytes);
    if (element->kind != MLIR_TYPE_SCALAR)
        return element->flaw ? *element : unknown_type;
    Shape shape = shape_of(element->shape.type, integers_of(sizes));
    return verify_shape(shape, (Position){0}, decoder->error) ? (MlirType){MLIR_TYPE_TENSOR, .shape = shape}
                                                              : unknown_type;
}

static MlirType take_vhlo_type(Decoder *decoder, Bytes *bytes) {
    uint64_t code = take_number(decoder, bytes);
    MlirType type = {.kind = code == VHLO_TUPLE_TYPE ? MLIR_TYPE_TUPLE : MLIR_TYPE_FUNCTION};
    switch (code) {
    case VHLO_COMPLEX_TYPE:
        type = *take_type(decoder, bytes);
        if (type.kind != MLIR_TYPE_SCALAR || (type.shape.type != TYPE_F32 && type.shape.type != TYPE_F64))
            return (MlirType)UNSUPPORTED("a complex type other than of f32 or f64");
        type.shape.type = type.shape.type == TYPE_F32 ? TYPE_C64 : TYPE_C128;
        return type;
    case VHLO_FUNCTION_TYPE:
        take_items(decoder, bytes, &type);
        type.input_count = type.items.count;
        __attribute__((fallthrough));
    case VHLO_TUPLE_TYPE:
        take_items(decoder, bytes, &type);
        return type;
    case VHLO_FUTURE_TYPE:
        take_items(decoder, bytes, &type);
        return type.items.count == 1 ? *type.items.items[0] : unknown_type;
    case VHLO_ENCODED_TENSOR_TYPE: // The encoding only bounds dynamic sizes.
        take_number(decoder, bytes);
        __attribute__((fallthrough));
    case VHLO_TENSOR_TYPE:
        return take_tensor_type(decoder, bytes);
    default:
        return code < COUNT_OF(vhlo_types) && (vhlo_types[code].kind || vhlo_types[code].flaw)
                   ? vhlo_types[code]
                   : unknown_type;
    }
}

static MlirType take_builtin_type(Decoder *decoder, Bytes *bytes) {
    enum { UNSIGNED = 2 };
    if (take_number(decoder, bytes) != BUILTIN_INTEGER_TYPE)
        return unknown_type;
    uint64_t form = take_number(decoder, bytes), bits = form >> 2;
    if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
        return bits == 1 ? pred_type : unknown_type;
    return (MlirType){MLIR_TYPE_SCALAR, .shape.type = integer_type((int)bits, (form & 3) != UNSIGNED)};
}

static void decode_type(Decoder *decoder, Entry *entry, Bytes *bytes) {
    MlirType type =
        entry->dialect == DIALECT_VHLO ? take_vhlo_type(decoder, bytes) : take_builtin_type(decoder, bytes);
    entry->type = COPY_ARRAY(decoder->scratch, MlirType, &type, 1);
}

const MlirType *type_at(Decoder *decoder, const Bytes *place, uint64_t index) {
    const Entry *entry = entry_at(decoder, &decoder->types, place, index, decode_type);
    return entry && entry->type ? entry->type : &unknown_type;
}

// ---- Attributes

static const MlirAttribute *keep(Decoder *decoder, MlirAttribute attribute) {
    return COPY_ARRAY(decoder->scratch, MlirAttribute, &attribute, 1);
}

static const MlirAttribute *take_attribute(Decoder *decoder, Bytes *bytes) {
    return attribute_at(decoder, bytes, take_number(decoder, bytes));
}

static MlirAttribute take_entries(Decoder *decoder, Bytes *bytes, MlirAttributeKind kind) {
    MlirAttribute attribute = {.kind = kind};
    FOR_EACH_STORED (decoder, bytes) {
        MlirEntry entry = {0};
        if (kind == MLIR_DICTIONARY)
            entry.name = take_attribute(decoder, bytes)->text;
        entry.value = take_attribute(decoder, bytes);
        PUSH(decoder->scratch, &attribute.entries, entry);
    }
    enum { LARGEST_DICTIONARY = 1024 }; // It may be searched once for each op.
    if (kind == MLIR_DICTIONARY && attribute.entries.count > LARGEST_DICTIONARY)
        fail(decoder->error, "a dictionary has over %d entries", LARGEST_DICTIONARY);
    return attribute;
}

static MlirAttribute take_string(Decoder *decoder, Bytes *bytes) {
    return (MlirAttribute){MLIR_STRING, .text = string_at(decoder, bytes, take_number(decoder, bytes))};
}

static MlirAttribute take_typed_number(Decoder *decoder, Bytes *bytes) {
    const MlirType *type = take_type(decoder, bytes);
    if (type->kind != MLIR_TYPE_SCALAR || type_is_complex(type->shape.type))
        return opaque;
    uint64_t bits =
        type_bytes(type->shape.type) == 1 ? take_byte(decoder, bytes) : (uint64_t)take_signed(decoder, bytes);
    return (MlirAttribute){MLIR_NUMBER, type, .bits = load_bits(type->shape.type, &bits, 0)};
}

static const MlirAttribute *take_index(Decoder *decoder, Bytes *bytes) {
    return keep(decoder,
                (MlirAttribute){MLIR_NUMBER, &index_type, .bits = (uint64_t)take_signed(decoder, bytes)});
}

static const MlirAttribute *take_indices(Decoder *decoder, Bytes *bytes) {
    MlirAttribute list = {.kind = MLIR_LIST};
    FOR_EACH_STORED (decoder, bytes) {
        MlirEntry entry = {.value = take_index(decoder, bytes)};
        PUSH(decoder->scratch, &list.entries, entry);
    }
    return keep(decoder, list);
}

static MlirAttribute take_alias(Decoder *decoder, Bytes *bytes) {
    static const char *const names[] = {"output_tuple_indices", "operand_index", "operand_tuple_indices"};
    MlirAttribute alias = {.kind = MLIR_DICTIONARY};
    for (int at = 0; at < COUNT_OF(names); at++) {
        MlirEntry entry = {{names[at], strlen(names[at])},
                           (at == 1 ? take_index : take_indices)(decoder, bytes)};
        PUSH(decoder->scratch, &alias.entries, entry);
    }
    return alias;
}

static MlirAttribute take_tensor(Decoder *decoder, Bytes *bytes) {
    MlirAttribute tensor = {MLIR_TENSOR, .type = take_type(decoder, bytes)};
    if (tensor.type->kind != MLIR_TYPE_TENSOR)
        return tensor.type->flaw ? tensor : opaque;
    Bytes blob = take_bytes(decoder, bytes, take_number(decoder, bytes));
    if (!mlir_unpack_tensor(&decoder->module->arena, blob.at, blob.end - blob.at, &tensor, decoder->error))
        is_damaged(decoder, bytes, "a tensor's data does not fit its shape");
    return tensor;
}

static MlirAttribute take_vhlo_attribute(Decoder *decoder, Bytes *bytes) {
    uint64_t code = take_number(decoder, bytes);
    switch (code) {
    case VHLO_LIST:
    case VHLO_DICTIONARY:
        return take_entries(decoder, bytes, code == VHLO_LIST ? MLIR_LIST : MLIR_DICTIONARY);
    case VHLO_BOOLEAN:
        return (MlirAttribute){MLIR_NUMBER, &pred_type, .bits = take_number(decoder, bytes) != 0};
    case VHLO_API_VERSION:
        return (MlirAttribute){MLIR_NUMBER, &index_type, .bits = take_number(decoder, bytes)};
    case VHLO_FLOAT:
    case VHLO_INTEGER:
        return take_typed_number(decoder, bytes);
    case VHLO_ALIAS:
        return take_alias(decoder, bytes);
    case VHLO_STRING:
        return take_string(decoder, bytes);
    case VHLO_TENSOR:
        return take_tensor(decoder, bytes);
    case VHLO_TYPE:
        return (MlirAttribute){MLIR_TYPE, .type = take_type(decoder, bytes)};
    default:
        if (code >= COUNT_OF(enumerators) || !enumerators[code][0])
            return opaque;
        uint64_t value = take_number(decoder, bytes);
        const char *name = value < MOST_ENUMERATORS ? enumerators[code][value] : NULL;
        return name ? (MlirAttribute){MLIR_STRING, .text = {name, strlen(name)}} : opaque;
    }
}

// ---- Locations, which are attributes too. Only the innermost place in a file is kept.

static void decode_attribute(Decoder *decoder, Entry *entry, Bytes *bytes);

static Entry *take_entry(Decoder *decoder, Bytes *bytes) {
    return entry_at(decoder, &decoder->attributes, bytes, take_number(decoder, bytes), decode_attribute);
}

static const Origin *take_origin(Decoder *decoder, Bytes *bytes) {
    return origin_at(decoder, bytes, take_number(decoder, bytes));
}

static const char *lasting_string(Decoder *decoder, Entry *entry) {
    if (!entry || !entry->attribute || !entry->attribute->text.length)
        return "";
    if (!entry->string) {
        size_t length = (size_t)smaller((int64_t)entry->attribute->text.length, PATH_MAX);
        entry->string =
            memcpy(arena_allocate(&decoder->module->arena, length + 1), entry->attribute->text.start, length);
    }
    return entry->string;
}

static const Origin *keep_origin(Decoder *decoder, Origin origin) {
    Arena *arena = &decoder->module->arena;
    return arena_has_room(arena, decoder->error) ? COPY_ARRAY(arena, Origin, &origin, 1) : NULL;
}

static const Origin *take_file_place(Decoder *decoder, Bytes *bytes, bool is_range) {
    Origin origin = {.file = lasting_string(decoder, take_entry(decoder, bytes))};
    uint64_t numbers = is_range ? take_number(decoder, bytes) : 2;
    origin.line = numbers > 0 ? (int)(take_number(decoder, bytes) & INT_MAX) : 0;
    origin.column = numbers > 1 ? (int)(take_number(decoder, bytes) & INT_MAX) : 0;
    return keep_origin(decoder, origin);
}

// The name directly around a place in a file is its function's. Any other names an op or a scope.
static const Origin *take_named_place(Decoder *decoder, Bytes *bytes) {
    Bytes name = *bytes;
    take_number(decoder, bytes);
    const Entry *inner = take_entry(decoder, bytes);
    if (!inner || !inner->origin)
        return NULL;
    uint64_t code = take_number(decoder, &(Bytes){inner->bytes.at, inner->bytes.end});
    if (code != BUILTIN_FILE_PLACE && code != BUILTIN_FILE_RANGE)
        return inner->origin;
    Origin origin = *inner->origin;
    origin.function = lasting_string(decoder, take_entry(decoder, &name));
    return keep_origin(decoder, origin);
}

static MlirAttribute take_builtin_attribute(Decoder *decoder, Bytes *bytes, const Origin **origin) {
    uint64_t code = take_number(decoder, bytes);
    switch (code) {
    case BUILTIN_LIST:
    case BUILTIN_DICTIONARY:
        return take_entries(decoder, bytes, code == BUILTIN_LIST ? MLIR_LIST : MLIR_DICTIONARY);
    case BUILTIN_STRING:
        return take_string(decoder, bytes);
    case BUILTIN_INTEGER:
        return take_typed_number(decoder, bytes);
    case BUILTIN_CALL_SITE:
        *origin = take_origin(decoder, bytes);
        break;
    case BUILTIN_FILE_PLACE:
    case BUILTIN_FILE_RANGE:
        *origin = take_file_place(decoder, bytes, code == BUILTIN_FILE_RANGE);
        break;
    case BUILTIN_FUSED_PLACES:
    case BUILTIN_FUSED_PLACES_WITH_DATA:
        for (uint64_t left = take_number(decoder, bytes); !*origin && more(decoder, &left);)
            *origin = take_origin(decoder, bytes);
        break;
    case BUILTIN_NAMED_PLACE:
        *origin = take_named_place(decoder, bytes);
        break;
    default:
        break;
    }
    return opaque;
}

static void decode_attribute(Decoder *decoder, Entry *entry, Bytes *bytes) {
    MlirAttribute attribute = entry->dialect == DIALECT_VHLO
                                  ? take_vhlo_attribute(decoder, bytes)
                                  : take_builtin_attribute(decoder, bytes, &entry->origin);
    entry->attribute = attribute.kind == MLIR_OPAQUE ? NULL : keep(decoder, attribute);
}

const MlirAttribute *attribute_at(Decoder *decoder, const Bytes *place, uint64_t index) {
    const Entry *entry = entry_at(decoder, &decoder->attributes, place, index, decode_attribute);
    return entry && entry->attribute ? entry->attribute : &opaque;
}

const Origin *origin_at(Decoder *decoder, const Bytes *place, uint64_t index) {
    const Entry *entry = entry_at(decoder, &decoder->attributes, place, index, decode_attribute);
    return entry ? entry->origin : NULL;
}
