// Counter-based random bits: Threefry-2x32-20 and Philox-4x32-10, from Salmon et al., "Parallel random
// numbers: as easy as 1, 2, 3". The state is a 64-bit key and then a counter. Which counter feeds which
// element, and how the state moves on, follow XLA.
#include "algorithms/algorithms.h"

#include "base/integer.h"
#include "math/formula.h"

enum { MOST_WORDS = 4 };

static Term state_word(Builder *builder, Node *state, int index, Integers sizes) {
    Node *word =
        build_reshape(builder, build_slice_along(builder, state, 0, index, index + 1), (Integers){0});
    return term_of(builder, build_broadcast(builder, word, sizes, (Integers){0}));
}

static void split_word(Term word, Term *halves) {
    halves[0] = convert(word, TYPE_U32);
    halves[1] = convert(shift_right(word, 32), TYPE_U32);
}

static void apply_threefry(Term key, Term *words) {
    static const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    Term keys[3];
    split_word(key, keys);
    keys[2] = bit_xor(bit_xor(keys[0], keys[1]), 0x1BD11BDA);
    for (int round = 0;; round++) {
        if (round % 4 == 0) {
            words[0] = add(words[0], keys[round / 4 % 3]);
            words[1] = add(words[1], add(keys[(round / 4 + 1) % 3], round / 4));
        }
        if (round == 20)
            return;
        int rotation = rotations[round % 8];
        words[0] = add(words[0], words[1]);
        words[1] =
            bit_xor(words[0], bit_or(shift_left(words[1], rotation), shift_right(words[1], 32 - rotation)));
    }
}

static void apply_philox(Term key, Term *words) {
    static const int64_t multipliers[2] = {0xCD9E8D57, 0xD2511F53}, increments[2] = {0x9E3779B9, 0xBB67AE85};
    Term keys[2];
    split_word(key, keys);
    for (int round = 0; round < 10; round++) {
        Term factors[2] = {words[2], words[0]};
        for (int pair = 0; pair < 2; pair++) {
            Term product[2], *two = pair ? words + 2 : words;
            split_word(multiply(convert(factors[pair], TYPE_U64), multipliers[pair]), product);
            two[0] = bit_xor(bit_xor(product[1], two[1]), keys[pair]);
            two[1] = product[0];
            keys[pair] = add(keys[pair], increments[pair]);
        }
    }
}

// Adds to a counter of 128 bits. With only two words of state, the key doubles as its upper half.
static void count_on(Builder *builder, Node *state, Term steps, Term *counter) {
    Integers sizes = shape_sizes(steps.node->shape);
    counter[0] = add(state_word(builder, state, 1, sizes), steps);
    counter[1] = add(state_word(builder, state, state->shape.sizes[0] == 3 ? 2 : 0, sizes),
                     convert(less(counter[0], steps), TYPE_U64));
}

// Threefry puts the two words of a block side by side along the first even dimension, or else the longest.
static int paired_dimension(Shape shape) {
    int longest = 0;
    for (int at = 0; at < shape.rank; at++) {
        if (shape.sizes[at] % 2 == 0)
            return at;
        longest = shape.sizes[at] > shape.sizes[longest] ? at : longest;
    }
    return longest;
}

// The result as three dimensions, with the elements of one block running along the middle one.
static IntegerBuffer fold_sizes(Shape shape, bool is_paired) {
    if (!is_paired || !shape.rank)
        return (IntegerBuffer){3, {1, shape_elements(shape), 1}};
    int middle = paired_dimension(shape);
    return (IntegerBuffer){3,
                           {integers_product((Integers){middle, shape.sizes}), shape.sizes[middle],
                            shape_stride(shape, middle)}};
}

Node *build_random_bits(Builder *builder, Generator generator, Node *state, Shape shape) {
    bool is_philox = generator == GENERATOR_PHILOX, is_wide = type_info[shape.type].bits == 64;
    int64_t length = state->shape.rank == 1 && state->shape.type == TYPE_U64 ? state->shape.sizes[0] : 0;
    if (length != 2 && (length != 3 || !is_philox))
        fail_at(builder->error, builder->position, "rng-bit-generator needs a state of u64[2]%s, found %s",
                is_philox ? " or u64[3]" : "", shape_text(state->shape).text);
    if (shape.type == TYPE_PRED || type_is_complex(shape.type) || shape_elements(shape) > INT64_MAX / 128)
        fail_at(builder->error, builder->position, "rng-bit-generator cannot give %s",
                shape_text(shape).text);
    if (builder->error->failed)
        return NULL;

    int per_block = (is_philox ? 4 : 2) / (is_wide ? 2 : 1);
    IntegerBuffer sizes = fold_sizes(shape, !is_philox && !is_wide);
    int64_t before = sizes.values[0], along = ceiling_divide(sizes.values[1], per_block),
            after = sizes.values[2];
    Integers blocks = INTEGERS(before * along * after);
    Term counter[2], words[MOST_WORDS];
    count_on(builder, state, term_of(builder, build_iota(builder, shape_of(TYPE_U64, blocks), 0)), counter);
    split_word(counter[0], words);
    split_word(counter[1], words + 2);
    (is_philox ? apply_philox : apply_threefry)(state_word(builder, state, 0, blocks), words);

    Node *parts[MOST_WORDS];
    for (int at = 0; at < per_block; at++) {
        const Term *own = &words[is_wide ? 2 * at : at];
        Term part = is_wide ? bit_or(convert(own[0], TYPE_U64), shift_left(convert(own[1], TYPE_U64), 32))
                            : convert(own[0], integer_type(type_info[shape.type].bits, false));
        parts[at] =
            build_reshape(builder, reinterpret(part, shape.type).node, INTEGERS(before, along, 1, after));
    }
    Node *bits = build_concatenate(builder, per_block, parts, 2);
    bits = build_reshape(builder, bits, INTEGERS(before, along * per_block, after));
    bits = build_slice_along(builder, bits, 1, 0, sizes.values[1]);

    Node *steps = build_splat_bits(builder, shape_of(TYPE_U64, INTEGERS(1)), (uint64_t)blocks.values[0]);
    count_on(builder, state, term_of(builder, steps), counter);
    Node *next[3] = {build_slice_along(builder, state, 0, 0, 1), counter[0].node, counter[1].node};
    Node *next_state = build_concatenate(builder, (int)length, next, 0);
    return build_tuple(builder, 2, (Node *[]){next_state, build_reshape(builder, bits, shape_sizes(shape))});
}
