// Single elements, and what each elementwise op means on them.
#pragma once

#include "ir/graph.h"

#include <complex.h>
#include <string.h>

// A bit pattern, so that moving a NaN keeps its payload. A complex number has one for each part.
typedef struct {
    uint64_t bits, imaginary;
} Element;

// An elementwise op, apart from any node.
typedef struct {
    Opcode opcode;
    ElementType type, operand_type; // The latter is that of the last operand.
    const Integers *attributes;
} Operation;

enum { MAX_ELEMENTWISE_OPERANDS = 3 };

static inline Operation operation_on(Opcode opcode, ElementType type) {
    return (Operation){opcode, type, type, NULL};
}

// Exactly rounded, but for math functions, which are the C library's in double and then rounded.
Element element_apply(const Operation *operation, const Element *operands);
// The same on each element of whole arrays.
void elements_apply(const Operation *operation, const void *const *operands, void *result, int64_t count);
Element round_to_tf32(Element x); // With ties away from zero.
Element element_convert(Element element, ElementType from, ElementType to);
// Before rounding to the element type. An op with one operand ignores `y`.
double real_function(Opcode opcode, double x, double y);
double complex complex_function(Opcode opcode, double complex x, double complex y);

// Ascends with the value of any real type. For floats it is the total order, -NaN < -0 < +0 < +NaN.
uint64_t total_order_key(ElementType type, uint64_t bits);

// As bits_to_double and bits_from_double, with the common types inline.
static inline double decode_float(ElementType type, uint64_t bits) {
    if (type != TYPE_F32 && type != TYPE_BF16)
        return bits_to_double(type, bits);
    uint32_t word = (uint32_t)(type == TYPE_BF16 ? bits << 16 : bits);
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

static inline uint64_t encode_float(ElementType type, double value) {
    float single = (float)value;
    uint32_t word;
    memcpy(&word, &single, sizeof word);
    if (type == TYPE_F32)
        return word;
    // Rounding twice is harmless unless the first lands on a tie.
    if (type == TYPE_BF16 && value == value && (single == value || (word & 0xffff) != 0x8000))
        return (word + 0x7fff + (word >> 16 & 1)) >> 16;
    return bits_from_double(type, value);
}

static inline double complex decode_complex(ElementType type, Element element) {
    ElementType part = type_real_part(type);
    return __builtin_complex(decode_float(part, element.bits), decode_float(part, element.imaginary));
}

static inline void write_element(void *array, int bytes, int64_t index, Element element) {
    char *place = (char *)array + index * bytes;
    switch (bytes) { // A constant size makes each copy one instruction.
    case 1:
        memcpy(place, &element, 1);
        break;
    case 2:
        memcpy(place, &element, 2);
        break;
    case 4:
        memcpy(place, &element, 4);
        break;
    case 8:
        memcpy(place, &element, 8);
        break;
    default:
        memcpy(place, &element, 16);
    }
}

static inline void store_element(ElementType type, void *array, int64_t index, Element element) {
    if (type == TYPE_C64)
        element.bits |= element.imaginary << 32;
    write_element(array, type_bytes(type), index, element);
}

static inline Element load_element(ElementType type, const void *array, int64_t index) {
    const char *place = (const char *)array + index * type_bytes(type);
    uint16_t half;
    uint32_t word;
    uint64_t wide[2];
    switch (type_info[type].bits) {
    case 16:
        memcpy(&half, place, sizeof half);
        return (Element){half, 0};
    case 32:
        memcpy(&word, place, sizeof word);
        return (Element){word, 0};
    case 64:
        memcpy(wide, place, sizeof *wide);
        return type == TYPE_C64 ? (Element){(uint32_t)wide[0], wide[0] >> 32} : (Element){wide[0], 0};
    case 128:
        memcpy(wide, place, sizeof wide);
        return (Element){wide[0], wide[1]};
    default:
        return (Element){type == TYPE_PRED ? *place != 0 : *place & ((1u << type_info[type].bits) - 1), 0};
    }
}
