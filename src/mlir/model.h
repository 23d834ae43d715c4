// MLIR's ops as plain data: what the bytecode and text readers make, and the importer takes.
//
// Both readers give one normal form, VHLO's without its versions:
// - Ops of stablehlo, mhlo, vhlo, func and builtin lose the dialect and the version: "add", "func", "call",
//   "return", "module". All others keep their full names: "chlo.top_k", "sdy.sharding_constraint".
// - Inherent and discardable attributes share one list, in any order. One that has its default may be absent.
// - Dimension numbers are flat. The fields of #stablehlo.dot, .gather, .scatter and .conv become attributes
//   of the op, under the names that the specification gives them: "lhs_batching_dimensions", "offset_dims",
//   "input_batch_dimension", "kernel_spatial_dimensions". Any other #dialect.name<key = value, ...> is a
//   dictionary, as an entry of "output_operand_aliases" is, or opaque.
// - An enumerator is a string in StableHLO's spelling ("LT", "TOTALORDER", "THREE_FRY"), and so is a symbol,
//   without its '@'. A custom call's "api_version" is an integer.
// - array<i64: 1, 2> is a tensor of rank 1. Where the importer wants integers it takes a tensor, or a list of
//   integers, or a list of such lists.
// - A func has "sym_name", "function_type", perhaps "sym_visibility", "arg_attrs" and "res_attrs" (lists of
//   dictionaries), and one region, whose arguments are its parameters.
// - A region is one block, and its last op gives its results. That of a module has no such op.
//
// A reader checks the syntax, the nesting, and that each value is defined before its use in an enclosing
// region. The importer checks the rest. The model may point into the input. Tensor data and origins, which
// nodes go on using, belong in the IR module's arena; all else goes in a scratch arena.
#pragma once

#include "formats/scanner.h"
#include "ir/shape.h"

enum { MAX_MLIR_NESTING = 100 }; // Of regions, and of attributes, types and locations in each other.

typedef enum {
    MLIR_TYPE_UNSUPPORTED, // Harmless until a value that is imported has it.
    MLIR_TYPE_SCALAR,      // i1 is a pred, and a signless integer or an index is signed.
    MLIR_TYPE_TENSOR,      // Of static shape. Its maker has called verify_shape.
    MLIR_TYPE_TOKEN,
    MLIR_TYPE_TUPLE,
    MLIR_TYPE_FUNCTION,
} MlirTypeKind;

typedef struct MlirType MlirType;
struct MlirType {
    MlirTypeKind kind;
    Shape shape;                  // Of a scalar or a tensor.
    LIST(const MlirType *) items; // Of a tuple, or a function's inputs and then its results.
    int input_count;
    const char *flaw; // Completes "... is not supported": "a dynamic shape", "a quantized type".
};

typedef enum {
    MLIR_OPAQUE, // Skipped, such as a sharding.
    MLIR_UNIT,
    MLIR_NUMBER, // An integer, a float or a boolean.
    MLIR_STRING,
    MLIR_TYPE,
    MLIR_TENSOR,
    MLIR_LIST,
    MLIR_DICTIONARY,
} MlirAttributeKind;

typedef struct MlirAttribute MlirAttribute;

typedef struct {
    Text name; // Empty in a list.
    const MlirAttribute *value;
} MlirEntry;

typedef LIST(MlirEntry) MlirEntries;

struct MlirAttribute {
    MlirAttributeKind kind;
    const MlirType *type; // Of a number (a scalar) or a tensor, or the type itself. It may be unsupported.
    uint64_t bits;        // Of a number, as load_bits gives them.
    Text text;            // Of a string, with its escapes undone.
    const void *data;     // A tensor's elements as the IR stores them, or NULL if the source left them out.
    bool is_splat;        // Then `data` holds one element.
    MlirEntries entries;  // Of a list or a dictionary.
};

typedef struct {
    const MlirType *type;
    struct Binding *binding; // The importer's. Readers leave it NULL.
} MlirValue;

typedef struct MlirOp MlirOp;

typedef struct {
    LIST(MlirValue *) arguments;
    LIST(MlirOp *) ops;
} MlirRegion;

struct MlirOp {
    Text name;
    Position position; // Its place in a text, and its origin if its location names a file.
    LIST(MlirValue *) operands, results;
    MlirEntries attributes;
    LIST(MlirRegion) regions;
};

// The normal form of a name such as "stablehlo.add" or "vhlo.add_v1". It points into `name`.
Text mlir_normal_name(Text name);

// Gives a tensor, whose type is set, a copy of elements in MLIR's raw form. Returns false if memory runs out,
// or, with no error, if their size fits neither the shape nor a splat.
bool mlir_unpack_tensor(Arena *arena, const uint8_t *raw, int64_t size, MlirAttribute *tensor, Error *error);

const MlirAttribute *mlir_find(MlirEntries entries, const char *name); // NULL if absent.
// These take NULL too, and tell whether the attribute is of the kind.
bool mlir_integer(const MlirAttribute *attribute, int64_t *value);
bool mlir_integers(Arena *arena, const MlirAttribute *attribute, Integers *list); // Row-major.
