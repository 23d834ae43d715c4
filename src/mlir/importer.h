// What the files of the importer share.
#pragma once

#include "formats/conventions.h"
#include "mlir/mlir.h"
#include "mlir/model.h"

typedef LIST(Node *) NodeList;
typedef LIST(Shape) ShapeList;

// A graph that is being built, for a function or for a region inside one.
typedef struct Scope Scope;
struct Scope {
    Builder builder;
    Scope *outer;      // NULL for a function.
    NodeList captured; // The outer scope's nodes that it uses. They follow the region's own parameters.
    int height;        // Of the longest chain of graphs that it uses.
};

// What a value stands for: an array, or a tuple.
typedef struct Binding Binding;
struct Binding {
    Scope *scope;
    Node *node; // NULL for a tuple.
    int item_count;
    Binding **items;
};

typedef struct {
    Module *module;
    Arena *scratch;
    Error *error;
    Table functions;
    PairMap captures; // By scope and outer node.
    Scope *scope;
    int depth;          // Of the regions that are being imported.
    int64_t parts_left; // Tuples and dictionaries may share parts, so all visits to those have one budget.
} Importer;

// An op with its tuples flattened.
typedef struct {
    Importer *importer;
    Builder *builder;
    const MlirOp *op;
    NodeList operands;
    ShapeList results; // As the op declares them.
} Step;

// Gives the results as build_tuple does, or fails and gives NULL. The caller checks their shapes.
typedef Node *Import(Step *step);

// In import.c.
const Graph *import_function(Step *step, const MlirAttribute *symbol);
// Imports a region's ops into the present scope. Its arguments must be bound.
bool import_ops(Importer *importer, const MlirOp *owner, const MlirRegion *region, NodeList *results);

// In import_values.c.
// Fails at the op, with a message that starts with its name. Returns NULL.
void *refuse_op(Importer *importer, const MlirOp *op, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define REFUSE(step, ...) refuse_op((step)->importer, (step)->op, __VA_ARGS__)
bool is_of_dialect(Text name, const char *dialect);
bool spend_parts(Importer *importer, const MlirOp *op, int64_t count);
typedef LIST(const MlirType *) TypeList;
// Adds the tensors and tokens in a type, and refuses any other part.
bool flatten_type(Importer *importer, const MlirOp *op, const MlirType *type, TypeList *arrays);
Shape shape_of_type(const MlirType *array);
// Makes a value stand for the next of these nodes, or a tuple for the next several.
void bind_value(Importer *importer, MlirValue *value, Node *const **nodes);
// These give nodes of the present scope.
bool flatten_operands(Importer *importer, const MlirOp *op, NodeList *nodes);
Node *capture(Importer *importer, Scope *scope, Node *outer_node);
// Starts a scope whose parameters are the region's arguments, and imports the region into it. It captures
// the nodes of `first_captured` before any other.
Scope *import_region(Importer *importer, const MlirOp *owner, const MlirRegion *region, Scope *outer,
                     NodeList first_captured, NodeList *results);

// In import_ops.c.
Import import_op;
bool expect_counts(Step *step, int operands, int results);
// An absent attribute leaves these as they are.
bool read_list(Step *step, MlirEntries attributes, const char *name, Integers *list);
bool read_number(Step *step, MlirEntries attributes, const char *name, int64_t *number);
// Builds a node whose results are the step's, and `extra` more that are dropped.
Node *build_step(Step *step, Node prototype, ShapeList extra);

// In import_expansions.c.
Node *build_value_attribute(Step *step);
Import import_constant, import_identity, import_token, import_device_number, import_dimension_size,
    import_collective, import_random_bits, import_cholesky, import_triangular_solve, import_fft,
    import_random_numbers, import_batch_norm, import_bitcast;

// In import_deprecated.c.
Import import_einsum, import_index_select;

// In import_regions.c.
Import import_while, import_conditional, import_scan, import_asynchronous;
Node *build_with_regions(Step *step, Node prototype);

// In import_calls.c.
Import import_call, import_composite, import_custom_call, import_chlo;

// In import_assertions.c. The name is that of the op, or the target of a custom call.
Node *import_assertion(Step *step, Text name);
