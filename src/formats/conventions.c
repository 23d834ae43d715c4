#include "formats/conventions.h"

#include "base/integer.h"

bool is_annotation_target(Text target) {
    static const char *const targets[] = {
        "Sharding",
        "SPMDFullToShardShape",
        "SPMDShardToFullShape",
        "LayoutConstraint",
        "annotate_device_placement",
        "MoveToHost",
        "MoveToDevice",
        "xla.sdy.FuncResultSharding",
        "xla.sdy.GlobalToLocalShape",
        "xla.sdy.LocalToGlobalShape",
        "xla.sdy.PropagationBarrier",
    };
    return text_find(target, targets, COUNT_OF(targets)) >= 0;
}

void broadcast_scalar_operands(Builder *builder, Opcode opcode, int count, Node **operands) {
    if ((opcode != OP_SELECT && opcode != OP_CLAMP) || count != 3)
        return;
    for (int at = 0; at <= (opcode == OP_CLAMP ? 2 : 0); at += 2)
        if (!operands[at]->shape.rank)
            operands[at] =
                build_broadcast(builder, operands[at], shape_sizes(operands[1]->shape), (Integers){0});
}

bool precision_allows_tf32(Text precision) {
    static const char *const names[] = {"default", "high", "DEFAULT", "HIGH"};
    return text_find(precision, names, COUNT_OF(names)) >= 0;
}
