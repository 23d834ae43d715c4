// Windows are a slide over a pad, so that consumers read them in place.
#include "passes/window.h"

#include "base/integer.h"

Node *build_windows(Builder *builder, Node *operand, Node *padding_value, const Integers *window_attributes) {
    const Integers *window = window_attributes;
    int rank = operand->shape.rank;
    if (!rank)
        return operand;
    IntegerBuffer interior = {0}, sizes = {0}, reversed = {0};
    for (int at = 0; at < rank; at++) {
        int64_t size = operand->shape.sizes[at], holes = window[WINDOW_BASE_DILATIONS].values[at] - 1;
        int64_t padded = window[WINDOW_PAD_LOW].values[at] + size + larger(size - 1, 0) * holes +
                         window[WINDOW_PAD_HIGH].values[at];
        int64_t span = (window[WINDOW_SIZES].values[at] - 1) * window[WINDOW_DILATIONS].values[at] + 1;
        append(&interior, holes);
        append(&sizes, padded < span ? 0 : (padded - span) / window[WINDOW_STRIDES].values[at] + 1);
        if (window[WINDOW_REVERSALS].values[at])
            append(&reversed, rank + at);
    }
    for (int at = 0; at < rank; at++)
        append(&sizes, window[WINDOW_SIZES].values[at]);
    Shape shape = shape_of(operand->shape.type, integers_of(&sizes));
    if (!shape_elements(shape)) // The padded size may be negative.
        return build_broadcast(builder, padding_value, shape_sizes(shape), (Integers){0});

    Node *padded = build_pad(builder, operand, padding_value, window[WINDOW_PAD_LOW], window[WINDOW_PAD_HIGH],
                             integers_of(&interior));
    Integers steps[] = {
        [SLIDE_STRIDES] = window[WINDOW_STRIDES], [SLIDE_DILATIONS] = window[WINDOW_DILATIONS]};
    Node *windows = build_node(builder, &(Node){.opcode = OP_SLIDE,
                                                .shape = shape,
                                                .operand_count = 1,
                                                .operands = &padded,
                                                .attributes = steps});
    return build_reverse(builder, windows, integers_of(&reversed));
}
