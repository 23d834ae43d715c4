#include "codegen/address.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"

static const Value *keep(Emitter *emitter, const void *first, const void *second, Value value) {
    Value *kept = COPY_ARRAY(emitter->unit->arena, Value, &value, 1);
    pair_map_set(emitter->unit->arena, &emitter->memo, first, second, kept);
    return kept;
}

const Index *index_of_value(Emitter *emitter, Value value, int64_t low, int64_t high) {
    return index_variable(&emitter->pool, low, high, value.lanes > 1 ? VARIES_BY_LANE : 0,
                          COPY_ARRAY(emitter->unit->arena, Value, &value, 1));
}

const Index *index_of_lane(Emitter *emitter, int count, int lanes) {
    int64_t numbers[MOST_LANES] = {0};
    for (int lane = 0; lane < lanes; lane++)
        numbers[lane] = smaller(lane, count - 1);
    Value value = {
        .llvm = constant_vector(emitter, TYPE_S32, lanes, numbers), .type = TYPE_S32, .lanes = lanes};
    const Index *lane = pair_map_get(&emitter->memo, NULL, value.llvm);
    if (!lane) {
        lane = index_variable(&emitter->pool, 0, count - 1, VARIES_BY_LANE | IS_LANE_NUMBER,
                              COPY_ARRAY(emitter->unit->arena, Value, &value, 1));
        pair_map_set(emitter->unit->arena, &emitter->memo, NULL, value.llvm, (void *)lane);
    }
    return lane;
}

LaneSplit split_by_lane(Emitter *emitter, const Index *offset) {
    IndexPool *pool = &emitter->pool;
    LaneSplit split = {.varying = index_constant(pool, 0)};
    for (int at = 0; at < offset->term_count; at++)
        if (offset->terms[at].atom->dependencies & VARIES_BY_LANE)
            split.varying = index_add(pool, split.varying, index_of_term(pool, offset->terms[at]), 1);
    split.uniform = index_add(pool, offset, split.varying, -1);
    const Atom *atom = split.varying->term_count == 1 ? split.varying->terms[0].atom : NULL;
    if (atom && atom->kind == ATOM_VARIABLE && atom->dependencies & IS_LANE_NUMBER) {
        split.step = split.varying->terms[0].coefficient;
        split.count = (int)atom->high + 1;
    }
    return split;
}

static ElementType index_type(const Emitter *emitter, const Index *index) {
    bool prefers_short = index->dependencies & VARIES_BY_LANE || emitter->unit->target->multiprocessors;
    return prefers_short && index->low > INT32_MIN / 2 && index->high < INT32_MAX / 2 ? TYPE_S32 : TYPE_S64;
}

static Value emit_atom(Emitter *emitter, const Atom *atom) {
    if (atom->kind == ATOM_VARIABLE)
        return *(const Value *)atom->payload;
    const Value *known = pair_map_get(&emitter->memo, atom, NULL);
    if (known)
        return *known;
    // Unsigned division is cheaper, and rounds down once the dividend is raised to 0 or more.
    int64_t raise = atom->dividend->low < 0 ? -floor_divide(atom->dividend->low, atom->divisor) : 0;
    Value dividend =
        emit_index(emitter, index_affine(&emitter->pool, atom->dividend, 1, raise * atom->divisor));
    ElementType type = atom->divisor > INT32_MAX ? TYPE_S64 : dividend.type;
    dividend = emit_convert(emitter, dividend, type);
    dividend.type = integer_type(type_info[type].bits, false);
    Value result = emit_binary(emitter, atom->kind == ATOM_QUOTIENT ? OP_DIVIDE : OP_REMAINDER, dividend,
                               constant_bits(emitter, dividend.type, 1, (uint64_t)atom->divisor));
    result.type = type;
    if (raise && atom->kind == ATOM_QUOTIENT)
        result = emit_binary(emitter, OP_SUBTRACT, result, constant_bits(emitter, type, 1, (uint64_t)raise));
    return *keep(emitter, atom, NULL, result);
}

// The part to add last: the constant, or else the term that changes in the innermost loop.
static const Index *last_part(Emitter *emitter, const Index *index) {
    if (index->constant)
        return index_constant(&emitter->pool, index->constant);
    int deepest = 0, depth = -1;
    for (int at = 0; at < index->term_count; at++) {
        int own = emit_atom(emitter, index->terms[at].atom).depth;
        if (own >= depth) {
            deepest = at;
            depth = own;
        }
    }
    return index_of_term(&emitter->pool, index->terms[deepest]);
}

static Value emit_new_index(Emitter *emitter, const Index *index) {
    ElementType type = index_type(emitter, index);
    if (index->term_count == 1 && !index->constant) {
        Term term = index->terms[0];
        Value value = emit_convert(emitter, emit_atom(emitter, term.atom), type);
        return term.coefficient == 1
                   ? value
                   : emit_binary(emitter, OP_MULTIPLY, value,
                                 constant_bits(emitter, type, 1, (uint64_t)term.coefficient));
    }
    // All that is the same in every lane is summed as scalars.
    LaneSplit split = split_by_lane(emitter, index);
    const Index *last =
        split.varying->term_count && split.varying != index ? split.varying : last_part(emitter, index);
    Value first =
        emit_convert(emitter, emit_index(emitter, index_add(&emitter->pool, index, last, -1)), type);
    return emit_binary(emitter, OP_ADD, first, emit_convert(emitter, emit_index(emitter, last), type));
}

Value emit_index(Emitter *emitter, const Index *index) {
    if (!index->term_count)
        return constant_bits(emitter, index_type(emitter, index), 1, (uint64_t)index->constant);
    const Value *known = pair_map_get(&emitter->memo, index, NULL);
    return known ? *known : *keep(emitter, index, NULL, emit_new_index(emitter, index));
}

Value emit_address(Emitter *emitter, Value base, const Index *offset, int bytes) {
    offset = index_affine(&emitter->pool, offset, bytes, 0);
    if (!offset->term_count && !offset->constant)
        return base;
    const Value *known = pair_map_get(&emitter->memo, offset, base.llvm);
    if (known)
        return *known;
    const Index *last = last_part(emitter, offset);
    Value address = emit_address(emitter, base, index_add(&emitter->pool, offset, last, -1), 1);
    Value distance = emit_index(emitter, last);
    address.depth = emit_at(emitter, (int)larger(address.depth, distance.depth));
    address.llvm = LLVMBuildGEP2(emitter->builder, memory_type(emitter->unit, TYPE_U8, 1), address.llvm,
                                 &distance.llvm, 1, "");
    return *keep(emitter, offset, base.llvm, address);
}

Value emit_offset_inside(Emitter *emitter, Array array, const Index *offset) {
    Value value = emit_index(emitter, offset);
    value = emit_convert(emitter, value, array.elements > INT32_MAX ? TYPE_S64 : value.type);
    value.type = integer_type(type_info[value.type].bits, false);
    Value inside = emit_compare(emitter, DIRECTION_LT, value,
                                constant_bits(emitter, value.type, 1, (uint64_t)array.elements));
    return emit_select(emitter, inside, value, constant_bits(emitter, value.type, 1, 0));
}

Value value_from_memory(Emitter *emitter, ElementType type, LLVMValueRef raw, int depth) {
    Value value = {
        .llvm = raw, .type = type == TYPE_PRED ? TYPE_U8 : type, .lanes = lanes_of(raw), .depth = depth};
    return emit_convert(emitter, value, type);
}
