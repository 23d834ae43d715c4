#include "cpu/memory.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"

static LLVMValueRef plain_load(Emitter *emitter, ElementType type, LLVMValueRef address, int lanes) {
    LLVMValueRef value =
        LLVMBuildLoad2(emitter->builder, memory_type(emitter->unit, type, lanes), address, "");
    LLVMSetAlignment(value, 1);
    return value;
}

static LLVMValueRef alignment(const Emitter *emitter) {
    return constant_bits(emitter, TYPE_S32, 1, 1).llvm;
}

static bool can_mask(const Emitter *emitter, Array array) {
    return type_bytes(array.type) >= emitter->unit->target->narrowest_masked_bytes;
}

// Where masks are a full part of the instruction set they cost nothing. Elsewhere a short vector is faster.
static bool prefers_mask(const Emitter *emitter, int count) {
    return emitter->unit->target->narrowest_masked_bytes == 1 && count != power_of_two_at_least(count);
}

// Cuts a vector short, or lengthens it with zeros.
static LLVMValueRef resize(Emitter *emitter, LLVMValueRef value, int lanes) {
    int have = lanes_of(value);
    LLVMValueRef zero = constant_index(emitter, 0).llvm;
    if (have == lanes)
        return value;
    if (lanes == 1)
        return LLVMBuildExtractElement(emitter->builder, value, zero, "");
    if (have == 1)
        return LLVMBuildInsertElement(
            emitter->builder, LLVMConstNull(LLVMVectorType(LLVMTypeOf(value), lanes)), value, zero, "");
    int64_t picks[MOST_LANES] = {0};
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = smaller(lane, have);
    return emit_shuffle(emitter, value, NULL, lanes, picks);
}

static LLVMValueRef reverse(Emitter *emitter, LLVMValueRef value, int count) {
    int64_t picks[MOST_LANES] = {0};
    for (int lane = 0; lane < lanes_of(value); lane++)
        picks[lane] = lane < count ? count - 1 - lane : lane;
    return emit_shuffle(emitter, value, NULL, lanes_of(value), picks);
}

LLVMValueRef lanes_inside(Emitter *emitter, Array array, LLVMValueRef position, int lanes,
                          const int64_t *offsets) {
    ElementType type = LLVMGetIntTypeWidth(LLVMTypeOf(position)) == 32 ? TYPE_U32 : TYPE_U64;
    bool was_pinned = emitter->is_pinned;
    emitter->is_pinned = true;
    Value positions = emit_binary(
        emitter, OP_ADD, (Value){.llvm = position, .type = type, .lanes = 1},
        (Value){.llvm = constant_vector(emitter, type, lanes, offsets), .type = type, .lanes = lanes});
    Value inside = emit_compare(emitter, DIRECTION_LT, positions,
                                constant_bits(emitter, type, 1, (uint64_t)array.elements));
    emitter->is_pinned = was_pinned;
    return inside.llvm;
}

LLVMValueRef load_run(Emitter *emitter, Array array, LLVMValueRef address, LLVMValueRef position, int count,
                      int lanes) {
    if (!position && !(count < lanes && prefers_mask(emitter, count)))
        return resize(emitter, plain_load(emitter, array.type, address, count), lanes);
    LLVMValueRef mask = first_lanes(emitter, count, lanes).llvm;
    if (position) { // Lanes past the count may as well be read, if they are inside.
        int64_t offsets[MOST_LANES] = {0};
        for (int lane = 0; lane < lanes; lane++)
            offsets[lane] = lane;
        mask = lanes_inside(emitter, array, position, lanes, offsets);
    }
    LLVMTypeRef type = memory_type(emitter->unit, array.type, lanes);
    return emit_intrinsic(emitter, "llvm.masked.load", 2, (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 4,
                          (LLVMValueRef[]){address, alignment(emitter), mask, LLVMConstNull(type)});
}

void store_run(Emitter *emitter, LLVMValueRef address, LLVMValueRef value, int count) {
    int lanes = lanes_of(value);
    if (count < lanes && prefers_mask(emitter, count))
        emit_intrinsic(
            emitter, "llvm.masked.store", 2, (LLVMTypeRef[]){LLVMTypeOf(value), LLVMTypeOf(address)}, 4,
            (LLVMValueRef[]){value, address, alignment(emitter), first_lanes(emitter, count, lanes).llvm});
    else
        LLVMSetAlignment(LLVMBuildStore(emitter->builder, resize(emitter, value, count), address), 1);
}

LLVMValueRef load_scattered(Emitter *emitter, Array array, LLVMValueRef address, LLVMValueRef offsets,
                            LLVMValueRef mask) {
    int lanes = lanes_of(offsets);
    LLVMTypeRef type = memory_type(emitter->unit, array.type, lanes);
    LLVMValueRef addresses =
        LLVMBuildGEP2(emitter->builder, LLVMGetElementType(type), address, &offsets, 1, "");
    return emit_intrinsic(
        emitter, "llvm.masked.gather", 2, (LLVMTypeRef[]){type, LLVMTypeOf(addresses)}, 4,
        (LLVMValueRef[]){addresses, constant_bits(emitter, TYPE_S32, 1, type_bytes(array.type)).llvm,
                         mask ? mask : first_lanes(emitter, lanes, lanes).llvm, LLVMConstNull(type)});
}

// Scatter instructions are no faster than this.
void store_scattered(Emitter *emitter, Array array, LLVMValueRef address, LLVMValueRef offsets,
                     LLVMValueRef value, int count) {
    for (int lane = 0; lane < count; lane++) {
        LLVMValueRef number = constant_index(emitter, lane).llvm;
        LLVMValueRef offset = LLVMBuildExtractElement(emitter->builder, offsets, number, "");
        LLVMValueRef place = LLVMBuildGEP2(emitter->builder, memory_type(emitter->unit, array.type, 1),
                                           address, &offset, 1, "");
        store_run(emitter, place, LLVMBuildExtractElement(emitter->builder, value, number, ""), 1);
    }
}

// Without masks, a vector that crosses the array's edge is first copied to the stack.
static LLVMValueRef load_run_by_copy(Emitter *emitter, Array array, Value address, Value position,
                                     int lanes) {
    int64_t bytes = type_bytes(array.type);
    InnerLevels inner = leave_inner_levels(emitter, (int)larger(address.depth, position.depth));
    LLVMValueRef spare = emit_stack_buffer(emitter, lanes * bytes);
    int floor = emitter->floor;
    emitter->floor = emitter_depth(emitter);
    Value start = position;
    start.type = TYPE_U64;
    Value crosses =
        array.elements < lanes
            ? constant_bits(emitter, TYPE_PRED, 1, true)
            : emit_compare(emitter, DIRECTION_GT, start,
                           constant_bits(emitter, TYPE_U64, 1, (uint64_t)(array.elements - lanes)));
    Branch branch = branch_open(emitter, crosses.llvm, true);
    emitter->floor = emitter_depth(emitter);
    Value edges[] = {constant_index(emitter, 0),
                     constant_index(emitter, array.elements)}; // To lanes, in bytes.
    for (int at = 0; at < 2; at++) {
        Value lane = emit_binary(emitter, OP_MAXIMUM, emit_binary(emitter, OP_SUBTRACT, edges[at], position),
                                 constant_index(emitter, 0));
        lane = emit_binary(emitter, OP_MINIMUM, lane, constant_index(emitter, lanes));
        edges[at] = emit_binary(emitter, OP_MULTIPLY, lane, constant_index(emitter, bytes));
    }
    Value length = emit_binary(emitter, OP_SUBTRACT, edges[1], edges[0]);
    LLVMTypeRef byte = memory_type(emitter->unit, TYPE_U8, 1);
    store_run(emitter, spare, LLVMConstNull(memory_type(emitter->unit, array.type, lanes)), lanes);
    LLVMValueRef to = LLVMBuildGEP2(emitter->builder, byte, spare, &edges[0].llvm, 1, "");
    LLVMValueRef from = LLVMBuildGEP2(emitter->builder, byte, address.llvm, &edges[0].llvm, 1, "");
    LLVMBuildMemCpy(emitter->builder, to, 1, from, 1, length.llvm);
    branch_close(emitter, &branch);
    emitter->floor = floor;
    LLVMValueRef value =
        plain_load(emitter, array.type, branch_join(emitter, &branch, spare, address.llvm), lanes);
    restore_inner_levels(emitter, inner);
    return value;
}

// In 32 bits where that is safe, so that comparing a vector of them takes one instruction.
static Value guard_position(Emitter *emitter, Array array, const Index *offset, const Index *uniform) {
    bool is_short = offset->low > INT32_MIN / 4 && larger(offset->high, array.elements) < INT32_MAX / 4;
    return emit_convert(emitter, emit_index(emitter, uniform), is_short ? TYPE_S32 : TYPE_S64);
}

static Bundle *bundle_for(Memory *memory, Bundles *bundles, Array array, const Index *offset, LaneSplit split,
                          int *depth) {
    Emitter *emitter = memory->emitter;
    const Index *key = index_affine(&emitter->pool, offset, 1, -offset->constant);
    Value address = emit_address(emitter, array.base, index_add(&emitter->pool, key, split.varying, -1),
                                 type_bytes(array.type));
    *depth = address.depth;
    Bundle *bundle = pair_map_get(&bundles->by_offset, key, array.base.llvm);
    if (!bundle) {
        bundle = NEW(emitter->unit->arena, Bundle);
        *bundle = (Bundle){.array = array,
                           .address = address.llvm,
                           .step = split.step,
                           .count = split.count,
                           .lanes = memory->lanes};
        pair_map_set(emitter->unit->arena, &bundles->by_offset, key, array.base.llvm, bundle);
        PUSH(emitter->unit->arena, &bundles->all, bundle);
    }
    return bundle;
}

static Value load_strided(Memory *memory, Array array, const Index *offset, LaneSplit split, bool may_leave) {
    Emitter *emitter = memory->emitter;
    bool is_backward = split.step < 0 && !may_leave; // Bundles are quick only going forward.
    if (is_backward) {
        const Index *last = index_affine(&emitter->pool, split.uniform, 1, split.step * (split.count - 1));
        offset = index_add(&emitter->pool, last, split.varying, -1);
        split = split_by_lane(emitter, offset);
    }
    int depth;
    Bundle *bundle =
        bundle_for(memory, may_leave ? &memory->guarded_loads : &memory->loads, array, offset, split, &depth);
    if (may_leave)
        bundle->position =
            emit_index(emitter, index_affine(&emitter->pool, split.uniform, 1, -offset->constant)).llvm;
    depth = emit_at(emitter, depth);
    LLVMValueRef stand_in = LLVMBuildFreeze(
        emitter->builder, LLVMGetPoison(memory_type(emitter->unit, array.type, memory->lanes)), "");
    PUSH(emitter->unit->arena, &bundle->columns, (Column){offset->constant, stand_in});
    return value_from_memory(emitter, array.type,
                             is_backward ? reverse(emitter, stand_in, split.count) : stand_in, depth);
}

static Value load_contiguous(Memory *memory, Array array, const Index *offset, LaneSplit split,
                             bool may_leave, int floor) {
    Emitter *emitter = memory->emitter;
    const Index *first = index_affine(&emitter->pool, split.uniform, 1, split.step < 0 ? 1 - split.count : 0);
    Value address = emit_address(emitter, array.base, first, type_bytes(array.type));
    int count = first->low >= 0 && first->high + memory->lanes <= array.elements && floor == 0 ? memory->lanes
                                                                                               : split.count;
    LLVMValueRef raw;
    if (may_leave && !can_mask(emitter, array)) {
        raw = load_run_by_copy(emitter, array, address, emit_index(emitter, first), memory->lanes);
        address.depth = emit_at(emitter, address.depth);
    } else {
        LLVMValueRef position = may_leave ? guard_position(emitter, array, offset, first).llvm : NULL;
        address.depth = emit_at(emitter, (int)larger(address.depth, floor));
        raw = load_run(emitter, array, address.llvm, position, count, memory->lanes);
    }
    return value_from_memory(emitter, array.type, split.step < 0 ? reverse(emitter, raw, split.count) : raw,
                             address.depth);
}

// Each lane, or the one scalar, by its own offset. Those outside the array read its first element.
static Value load_each(Memory *memory, Array array, const Index *offset, LaneSplit split, bool may_leave,
                       int floor) {
    Emitter *emitter = memory->emitter;
    Value address = array.base, offsets;
    if (may_leave) {
        offsets = emit_offset_inside(emitter, array, offset);
    } else {
        address = emit_address(emitter, array.base, split.uniform, type_bytes(array.type));
        offsets = emit_index(emitter, split.varying);
    }
    int depth = emit_at(emitter, (int)larger(larger(address.depth, offsets.depth), floor));
    if (offsets.lanes > 1)
        return value_from_memory(emitter, array.type,
                                 load_scattered(emitter, array, address.llvm, offsets.llvm, NULL), depth);
    if (may_leave)
        address.llvm = LLVMBuildGEP2(emitter->builder, memory_type(emitter->unit, array.type, 1),
                                     address.llvm, &offsets.llvm, 1, "");
    return value_from_memory(emitter, array.type, plain_load(emitter, array.type, address.llvm, 1), depth);
}

Value memory_load(Memory *memory, Array array, const Index *offset, bool may_leave) {
    LaneSplit split = split_by_lane(memory->emitter, offset);
    if (split.step == 1 || split.step == -1)
        return load_contiguous(memory, array, offset, split, may_leave, 0);
    if (split.count && (!may_leave || can_mask(memory->emitter, array)))
        return load_strided(memory, array, offset, split, may_leave);
    return load_each(memory, array, offset, split, may_leave, 0);
}

Value memory_reload(Memory *memory, Array array, const Index *offset) {
    LaneSplit split = split_by_lane(memory->emitter, offset);
    return (split.step == 1 ? load_contiguous : load_each)(memory, array, offset, split, false,
                                                           (int)larger(emitter_depth(memory->emitter), 1));
}

void memory_store(Memory *memory, Array array, const Index *offset, Value value, int count) {
    Emitter *emitter = memory->emitter;
    LaneSplit split = split_by_lane(emitter, offset);
    value = emit_splat(emitter, value, split.varying->term_count ? memory->lanes : 1);
    if (value.type == TYPE_PRED)
        value = emit_convert(emitter, value, TYPE_U8);
    if (split.count && split.step != 1) {
        int depth;
        Bundle *bundle = bundle_for(memory, &memory->stores, array, offset, split, &depth);
        PUSH(emitter->unit->arena, &bundle->columns, (Column){offset->constant, value.llvm});
        return;
    }
    Value address = emit_address(emitter, array.base, split.uniform, type_bytes(array.type));
    LLVMValueRef offsets =
        split.varying->term_count && !split.count ? emit_index(emitter, split.varying).llvm : NULL;
    emit_here(emitter);
    if (offsets)
        store_scattered(emitter, array, address.llvm, offsets, value.llvm, count);
    else
        store_run(emitter, address.llvm, value.llvm, split.count ? split.count : 1);
}

void memory_prefetch(Memory *memory, Array array, const Index *offset) {
    enum { TO_READ = 0, SECOND_CACHE = 2, DATA = 1 };
    Emitter *emitter = memory->emitter;
    LLVMValueRef arguments[] = {emit_address(emitter, array.base, offset, type_bytes(array.type)).llvm,
                                constant_bits(emitter, TYPE_S32, 1, TO_READ).llvm,
                                constant_bits(emitter, TYPE_S32, 1, SECOND_CACHE).llvm,
                                constant_bits(emitter, TYPE_S32, 1, DATA).llvm};
    emit_here(emitter);
    emit_intrinsic(emitter, "llvm.prefetch", 1, (LLVMTypeRef[]){LLVMTypeOf(arguments[0])},
                   COUNT_OF(arguments), arguments);
}
