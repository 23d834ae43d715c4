// Random arrays from a counter and the SplitMix64 mixing function.
#include "reference/random_input.h"

#include "base/integer.h"
#include "reference/element.h"

enum { PALETTE_BITS = 12, PALETTE_SIZE = 1 << PALETTE_BITS };

static uint64_t mix(uint64_t word) {
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

static uint64_t next_word(uint64_t *state) {
    return mix(*state += 0x9e3779b97f4a7c15);
}

// The element at a fraction of the way through the type's range of inputs.
static uint64_t bits_at_fraction(ElementType type, double fraction) {
    if (type_is_float(type))
        return encode_float(type, type == TYPE_F8E8M0FNU ? 0.1 + fraction : 2 * fraction - 0.9);
    int value_bits = type == TYPE_PRED ? 1 : (int)smaller(type_info[type].bits - type_is_signed(type), 3);
    return (uint64_t)(fraction * (1 << value_bits));
}

// Rounding to a narrow type is slow, and it has few values, so a long array draws from a table.
static void fill_from_palette(ElementType type, int64_t count, uint64_t state, void *data) {
    uint16_t palette[PALETTE_SIZE];
    for (int at = 0; at < PALETTE_SIZE; at++)
        palette[at] = (uint16_t)bits_at_fraction(type, (at + 0.5) / PALETTE_SIZE);
    int bytes = type_bytes(type);
    for (int64_t at = 0; at < count;) {
        uint64_t word = next_word(&state);
        for (int64_t end = smaller(count, at + 64 / PALETTE_BITS); at < end; at++, word >>= PALETTE_BITS)
            write_element(data, bytes, at, (Element){.bits = palette[word % PALETTE_SIZE]});
    }
}

void fill_random(Shape shape, uint64_t seed, void *data) {
    ElementType type = type_real_part(shape.type);
    int64_t count = shape_elements(shape) * (type_is_complex(shape.type) ? 2 : 1);
    uint64_t state = mix(seed);
    if (type_bytes(type) <= 2 && count > PALETTE_SIZE) {
        fill_from_palette(type, count, state, data);
        return;
    }
    for (int64_t at = 0; at < count; at++) {
        double fraction = (double)(next_word(&state) >> 11) * 0x1p-53;
        write_element(data, type_bytes(type), at, (Element){.bits = bits_at_fraction(type, fraction)});
    }
}
