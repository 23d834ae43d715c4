// Runs one elementwise op on arrays in the reference evaluator, as it is or expanded into core ops.
#pragma once

#include "base/integer.h"
#include "math/expand.h"
#include "reference/reference.h"
#include "unit.h"

#include <math.h>
#include <stdlib.h>

// cmocka's own needs the macro `fail`, which unit.h removes.
#undef fail_msg
#define fail_msg(format, ...) (print_error(format "\n", __VA_ARGS__), _fail(__FILE__, __LINE__))

typedef struct {
    Opcode opcode;
    ElementType from, to;
    int64_t attributes[2];
} Operation;

static inline const Graph *operation_graph(Module *module, Operation operation, Integers sizes,
                                           bool expands) {
    Error error = {0};
    Builder builder = builder_open(module, &error);
    for (int at = 0; at < op_info[operation.opcode].operand_count; at++)
        build_parameter(&builder, shape_of(operation.from, sizes));
    Node node = {.opcode = operation.opcode,
                 .shape = shape_of(operation.to, sizes),
                 .operand_count = builder.parameters.count,
                 .operands = builder.parameters.items,
                 .attributes = (Integers[]){{1, &operation.attributes[0]}, {1, &operation.attributes[1]}}};
    Node *result = expands ? expand_to_core_ops(&builder, &node) : build_node(&builder, &node);
    const Graph *graph = builder_finish(&builder, 1, &result);
    assert_non_null(graph);
    return graph;
}

static inline void run_operation(Operation operation, bool expands, int count, const void *const *operands,
                                 void *result) {
    Module module;
    Error error = {0};
    assert_true(module_open(&module, &error));
    if (!reference_run(operation_graph(&module, operation, INTEGERS(count), expands), operands, &result,
                       &error))
        fail_msg("%s", error.message);
    module_release(&module);
}

static inline uint64_t random_bits(uint64_t *state) {
    return hash_word(hash_word(0, ++*state), 1);
}
