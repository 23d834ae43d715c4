// The bytecode's container, in its versions 0 to 6: sections that hold tables, and one that holds the ops,
// which refer to the tables by index. Every byte is read once, and every count is paid for in bytes.
#include "mlir/bytecode_reader.h"

#include <string.h>

static const char MAGIC[4] = {'M', 'L', '\xEF', 'R'};

// The versions that changed the container.
enum {
    WITH_DIALECT_VERSIONS = 1,
    WITH_REGION_SECTIONS = 2,
    WITH_USE_ORDERS = 3,
    WITH_OPTIONAL_LOCATIONS = 4,
    WITH_PROPERTIES = 5,
    NEWEST_VERSION = 6,
};

enum {
    SECTION_STRINGS = 0,
    SECTION_DIALECTS = 1,
    SECTION_ENTRIES = 2,
    SECTION_ENTRY_SIZES = 3,
    SECTION_OPS = 4,
    SECTION_PROPERTIES = 8,
    SECTION_COUNT,
    SECTION_IS_ALIGNED = 0x80,
};

enum {
    HAS_ATTRIBUTES = 1 << 0,
    HAS_RESULTS = 1 << 1,
    HAS_OPERANDS = 1 << 2,
    HAS_SUCCESSORS = 1 << 3,
    HAS_REGIONS = 1 << 4,
    HAS_USE_ORDERS = 1 << 5,
    HAS_PROPERTIES = 1 << 6,
};

enum { MAX_OP_ATTRIBUTES = 64 }; // Ops share dictionaries, so each use must be cheap.

bool mlir_is_bytecode(const char *input, size_t length) {
    return length >= sizeof MAGIC && memcmp(input, MAGIC, sizeof MAGIC) == 0;
}

static Bytes take_section(Decoder *decoder, Bytes *bytes, int *id) {
    uint8_t head = take_byte(decoder, bytes);
    *id = head & ~SECTION_IS_ALIGNED;
    uint64_t length = take_number(decoder, bytes);
    if (head & SECTION_IS_ALIGNED) {
        uint64_t alignment = take_number(decoder, bytes);
        take_bytes(decoder, bytes, (uint64_t)(decoder->start - bytes->at) & (alignment - 1));
    }
    return take_bytes(decoder, bytes, length);
}

// ---- Tables

// The lengths come first and last to first. They count a closing NUL.
static void read_strings(Decoder *decoder, Bytes bytes) {
    FOR_EACH_STORED (decoder, &bytes)
        PUSH(decoder->scratch, &decoder->strings, (Text){.length = take_number(decoder, &bytes)});
    Text *strings = decoder->strings.items;
    for (int low = 0, high = decoder->strings.count - 1; low < high; low++, high--) {
        Text swapped = strings[low];
        strings[low] = strings[high];
        strings[high] = swapped;
    }
    FOR_EACH (string, decoder->strings) {
        Bytes text = take_bytes(decoder, &bytes, string->length);
        *string = (Text){(const char *)text.at, (size_t)(text.end - text.at) - (text.end > text.at)};
    }
}

static Text take_dialect(Decoder *decoder, Bytes *bytes) {
    uint64_t index = take_number(decoder, bytes);
    return is_in_table(decoder, bytes, index, decoder->dialects.count) ? decoder->dialects.items[index]
                                                                       : (Text){"", 0};
}

// A number that has a flag in its low bit from some version on.
static uint64_t take_flagged_since(Decoder *decoder, Bytes *bytes, uint64_t version, bool *flag) {
    return decoder->version >= version ? take_flagged(decoder, bytes, flag) : take_number(decoder, bytes);
}

static void read_dialects(Decoder *decoder, Bytes bytes) {
    FOR_EACH_STORED (decoder, &bytes) {
        bool has_version = false;
        uint64_t name = take_flagged_since(decoder, &bytes, WITH_DIALECT_VERSIONS, &has_version);
        PUSH(decoder->scratch, &decoder->dialects, string_at(decoder, &bytes, name));
        if (has_version)
            take_section(decoder, &bytes, &(int){0});
    }
    if (decoder->version >= WITH_OPTIONAL_LOCATIONS)
        take_number(decoder, &bytes); // How many names follow.
    while (bytes.at < bytes.end && !decoder->error->failed) {
        Text dialect = take_dialect(decoder, &bytes);
        FOR_EACH_STORED (decoder, &bytes) {
            uint64_t name = take_flagged_since(decoder, &bytes, WITH_PROPERTIES, &(bool){0});
            OpName op = look_up_op_name(decoder, dialect, string_at(decoder, &bytes, name));
            PUSH(decoder->scratch, &decoder->op_names, op);
        }
    }
}

static void list_entries(Decoder *decoder, Bytes *sizes, Bytes *data, uint64_t count, Entries *table) {
    while ((uint64_t)table->count < count && !decoder->error->failed) {
        Text name = take_dialect(decoder, sizes);
        Dialect dialect = text_is(name, "vhlo")      ? DIALECT_VHLO
                          : text_is(name, "builtin") ? DIALECT_BUILTIN
                                                     : DIALECT_OTHER;
        FOR_EACH_STORED (decoder, sizes) {
            bool is_encoded;
            Bytes bytes = take_bytes(decoder, data, take_flagged(decoder, sizes, &is_encoded));
            PUSH(decoder->scratch, table, (Entry){bytes, .dialect = is_encoded ? dialect : DIALECT_OTHER});
        }
    }
}

static void read_tables(Decoder *decoder, Bytes *sections) {
    read_strings(decoder, sections[SECTION_STRINGS]);
    read_dialects(decoder, sections[SECTION_DIALECTS]);
    Bytes *sizes = &sections[SECTION_ENTRY_SIZES], *properties = &sections[SECTION_PROPERTIES];
    uint64_t attribute_count = take_number(decoder, sizes);
    uint64_t type_count = take_number(decoder, sizes);
    list_entries(decoder, sizes, &sections[SECTION_ENTRIES], attribute_count, &decoder->attributes);
    list_entries(decoder, sizes, &sections[SECTION_ENTRIES], type_count, &decoder->types);
    if (properties->at == properties->end)
        return;
    FOR_EACH_STORED (decoder, properties)
        PUSH(decoder->scratch, &decoder->properties,
             take_bytes(decoder, properties, take_number(decoder, properties)));
}

// ---- Ops

// The numbers that are left for the values of a region.
typedef struct {
    int next, end;
} ValueRange;

static MlirValue *define_value(Decoder *decoder, const Bytes *place, ValueRange *range, MlirValue *value) {
    if (range->next == range->end)
        is_damaged(decoder, place, "a region has more values than it declares");
    else
        decoder->values.items[range->next++] = value;
    return value;
}

static MlirValue *make_value(Decoder *decoder, const Bytes *place, uint64_t type) {
    MlirValue *value = NEW(decoder->scratch, MlirValue);
    value->type = type_at(decoder, place, type);
    return value;
}

static MlirValue *take_operand(Decoder *decoder, Bytes *bytes) {
    uint64_t index = take_number(decoder, bytes);
    if (!is_in_table(decoder, bytes, index, decoder->values.count - decoder->first_value))
        return NULL;
    MlirValue *value = decoder->values.items[decoder->first_value + (int)index];
    if (!value)
        is_damaged(decoder, bytes, "a value is used before it is defined");
    return value;
}

static void skip_use_orders(Decoder *decoder, Bytes *bytes, int value_count) {
    for (uint64_t orders = value_count == 1 ? 1 : take_number(decoder, bytes); more(decoder, &orders);) {
        if (value_count != 1)
            take_number(decoder, bytes);
        for (uint64_t uses = take_flagged(decoder, bytes, &(bool){0}); more(decoder, &uses);)
            take_number(decoder, bytes);
    }
}

static void read_dictionary(Decoder *decoder, Bytes *bytes, MlirOp *op) {
    const MlirAttribute *dictionary = attribute_at(decoder, bytes, take_number(decoder, bytes));
    if (dictionary->entries.count > MAX_OP_ATTRIBUTES)
        fail_at(decoder->error, op->position, "an op has over %d attributes", MAX_OP_ATTRIBUTES);
    op->attributes = dictionary->entries;
    op->attributes.capacity = op->attributes.count; // So that adding to the list copies it first.
}

static void read_properties(Decoder *decoder, Bytes *bytes, const OpName *name, MlirOp *op) {
    uint64_t index = take_number(decoder, bytes);
    if (!is_in_table(decoder, bytes, index, decoder->properties.count))
        return;
    Bytes stored = decoder->properties.items[index];
    for (const char *const *property = name->properties; property && *property; property++) {
        bool is_present = true;
        uint64_t value = name->has_optional_properties ? take_flagged(decoder, &stored, &is_present)
                                                       : take_number(decoder, &stored);
        if (is_present)
            PUSH(decoder->scratch, &op->attributes,
                 (MlirEntry){{*property, strlen(*property)}, attribute_at(decoder, &stored, value)});
    }
}

static void read_block(Decoder *decoder, Bytes *bytes, ValueRange *range, MlirRegion *region);

static MlirRegion read_region(Decoder *decoder, Bytes *bytes, const MlirOp *owner) {
    MlirRegion region = {0};
    uint64_t block_count = take_number(decoder, bytes);
    if (!block_count)
        return region;
    uint64_t value_count = take_number(decoder, bytes);
    if (block_count > 1)
        fail_at(decoder->error, owner->position, "a region with several blocks is not supported");
    if (value_count > decoder->unclaimed_values)
        is_damaged(decoder, bytes, "a region declares too many values");
    decoder->unclaimed_values -= value_count;
    int first = decoder->values.count;
    while (more(decoder, &value_count))
        PUSH(decoder->scratch, &decoder->values, NULL);
    read_block(decoder, bytes, &(ValueRange){first, decoder->values.count}, &region);
    decoder->values.count = first;
    return region;
}

static void read_regions(Decoder *decoder, Bytes *bytes, MlirOp *op) {
    bool is_isolated;
    uint64_t count = take_flagged(decoder, bytes, &is_isolated);
    int first_value = decoder->first_value;
    Bytes section;
    if (is_isolated) {
        decoder->first_value = decoder->values.count;
        if (decoder->version >= WITH_REGION_SECTIONS) {
            section = take_section(decoder, bytes, &(int){0});
            bytes = &section;
        }
    }
    if (++decoder->region_depth > MAX_MLIR_NESTING)
        fail_at(decoder->error, op->position, "regions nest over %d deep", MAX_MLIR_NESTING);
    while (more(decoder, &count)) {
        MlirRegion region = read_region(decoder, bytes, op);
        PUSH(decoder->scratch, &op->regions, region);
    }
    decoder->region_depth--;
    decoder->first_value = first_value;
}

static MlirOp *read_op(Decoder *decoder, Bytes *bytes, ValueRange *range) {
    MlirOp *op = NEW(decoder->scratch, MlirOp);
    uint64_t name = take_number(decoder, bytes);
    if (!is_in_table(decoder, bytes, name, decoder->op_names.count))
        return op;
    op->name = decoder->op_names.items[name].name;
    uint8_t parts = take_byte(decoder, bytes);
    op->position.origin = origin_at(decoder, bytes, take_number(decoder, bytes));
    if (parts & HAS_ATTRIBUTES)
        read_dictionary(decoder, bytes, op);
    if (parts & HAS_PROPERTIES)
        read_properties(decoder, bytes, &decoder->op_names.items[name], op);
    if (parts & HAS_RESULTS)
        FOR_EACH_STORED (decoder, bytes)
            PUSH(decoder->scratch, &op->results, make_value(decoder, bytes, take_number(decoder, bytes)));
    if (parts & HAS_OPERANDS)
        FOR_EACH_STORED (decoder, bytes)
            PUSH(decoder->scratch, &op->operands, take_operand(decoder, bytes));
    if (parts & HAS_SUCCESSORS)
        fail_at(decoder->error, op->position, "a branch between blocks is not supported");
    if (parts & HAS_USE_ORDERS)
        skip_use_orders(decoder, bytes, op->results.count);
    if (parts & HAS_REGIONS)
        read_regions(decoder, bytes, op);
    FOR_EACH (result, op->results)
        define_value(decoder, bytes, range, *result);
    return op;
}

static void read_block(Decoder *decoder, Bytes *bytes, ValueRange *range, MlirRegion *region) {
    bool has_arguments;
    uint64_t op_count = take_flagged(decoder, bytes, &has_arguments);
    if (has_arguments) {
        FOR_EACH_STORED (decoder, bytes) {
            bool has_location = true;
            uint64_t type = take_flagged_since(decoder, bytes, WITH_OPTIONAL_LOCATIONS, &has_location);
            PUSH(decoder->scratch, &region->arguments,
                 define_value(decoder, bytes, range, make_value(decoder, bytes, type)));
            if (has_location)
                take_number(decoder, bytes);
        }
        if (decoder->version >= WITH_USE_ORDERS && take_byte(decoder, bytes))
            skip_use_orders(decoder, bytes, region->arguments.count);
    }
    while (more(decoder, &op_count))
        PUSH(decoder->scratch, &region->ops, read_op(decoder, bytes, range));
}

MlirOp *mlir_parse_bytecode(Arena *scratch, Module *module, const char *input, size_t length, Error *error) {
    const uint8_t *start = (const uint8_t *)input;
    Decoder decoder = {scratch, module, error, start, .unclaimed_values = length};
    Bytes bytes = {start, start + length}, sections[SECTION_COUNT];
    take_bytes(&decoder, &bytes, sizeof MAGIC);
    decoder.version = take_number(&decoder, &bytes);
    if (decoder.version > NEWEST_VERSION)
        fail(error, "version %llu of MLIR bytecode is not supported: the newest is %d",
             (unsigned long long)decoder.version, NEWEST_VERSION);
    while (take_byte(&decoder, &bytes)) // The producer's name.
        continue;
    for (int id = 0; id < SECTION_COUNT; id++)
        sections[id] = (Bytes){bytes.end, bytes.end};
    while (bytes.at < bytes.end && !error->failed) {
        int id;
        Bytes section = take_section(&decoder, &bytes, &id);
        if (id < SECTION_COUNT)
            sections[id] = section;
        else
            is_damaged(&decoder, &section, "a section is of no known kind");
    }
    read_tables(&decoder, sections);
    MlirRegion top = {0};
    read_block(&decoder, &sections[SECTION_OPS], &(ValueRange){0}, &top);
    if (top.ops.count != 1)
        is_damaged(&decoder, &sections[SECTION_OPS], "there must be one op at the top");
    return error->failed || !top.ops.items ? NULL : top.ops.items[0];
}
