#include "gpu/primitives.h"

#include "base/integer.h"
#include "codegen/arithmetic.h"

#include <stdio.h>
#include <string.h>

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3, WIDEST_ACCESS = 16 };

static void add_parameter_attribute(const Emitter *emitter, int parameter, const char *name) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(emitter->function, parameter + 1,
                            LLVMCreateEnumAttribute(emitter->unit->context, kind, 0));
}

static void annotate(const Emitter *emitter, const char *name, int value) {
    LLVMContextRef context = emitter->unit->context;
    LLVMMetadataRef parts[] = {
        LLVMValueAsMetadata(emitter->function), LLVMMDStringInContext2(context, name, strlen(name)),
        LLVMValueAsMetadata(constant_bits(emitter, TYPE_S32, 1, (uint64_t)value).llvm)};
    LLVMAddNamedMetadataOperand(
        emitter->unit->module, "nvvm.annotations",
        LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, parts, COUNT_OF(parts))));
}

Emitter kernel_open(Unit *unit, const char *name, int pointers, int numbers, int read_only) {
    LLVMTypeRef *types = NEW_ARRAY(unit->arena, LLVMTypeRef, pointers + numbers);
    for (int at = 0; at < pointers + numbers; at++)
        types[at] = at < pointers ? LLVMPointerTypeInContext(unit->context, GLOBAL_SPACE)
                                  : memory_type(unit, TYPE_S64, 1);
    Emitter emitter =
        emitter_open(unit, name, LLVMVoidTypeInContext(unit->context), pointers + numbers, types);
    // A written array is not marked noalias, which would let LLVM move its loads across a barrier.
    for (int at = 0; at < read_only; at++) {
        add_parameter_attribute(&emitter, at, "noalias");
        add_parameter_attribute(&emitter, at, "readonly");
    }
    add_function_attribute(&emitter, "convergent");
    annotate(&emitter, "kernel", 1);
    annotate(&emitter, "maxntidx", GPU_BLOCK_THREADS);
    return emitter;
}

Value kernel_parameter(const Emitter *emitter, int number) {
    return (Value){.llvm = LLVMGetParam(emitter->function, number), .type = TYPE_S64, .lanes = 1};
}

Value shared_memory(Emitter *emitter, int64_t bytes) {
    bool is_static = bytes <= GPU_SHARED_BYTES;
    LLVMTypeRef type = LLVMArrayType2(memory_type(emitter->unit, TYPE_U8, 1),
                                      is_static ? (uint64_t)round_up(bytes, WIDEST_ACCESS) : 0);
    // PTX takes no dot in a name, so LLVM must not have to tell two of them apart.
    char name[32];
    snprintf(name, sizeof name, "shared_%d", emitter->unit->shared_count++);
    LLVMValueRef memory = LLVMAddGlobalInAddressSpace(emitter->unit->module, type, name, SHARED_SPACE);
    if (is_static) {
        LLVMSetLinkage(memory, LLVMInternalLinkage);
        LLVMSetInitializer(memory, LLVMGetUndef(type));
    }
    LLVMSetAlignment(memory, WIDEST_ACCESS);
    return (Value){.llvm = memory, .lanes = 1};
}

static Value special_register(Emitter *emitter, const char *name) {
    int depth = emit_at(emitter, 0);
    return (Value){.llvm = emit_intrinsic(emitter, name, 0, NULL, 0, NULL),
                   .type = TYPE_S32,
                   .lanes = 1,
                   .depth = depth};
}

Value thread_number(Emitter *emitter) {
    return special_register(emitter, "llvm.nvvm.read.ptx.sreg.tid.x");
}

Value block_number(Emitter *emitter) {
    return special_register(emitter, "llvm.nvvm.read.ptx.sreg.ctaid.x");
}

void emit_barrier(Emitter *emitter) {
    emit_here(emitter);
    emit_intrinsic(emitter, "llvm.nvvm.barrier0", 0, NULL, 0, NULL);
}

Value emit_warp_shuffle(Emitter *emitter, ShuffleKind kind, Value value, int operand, int width) {
    static const char *const names[] = {"llvm.nvvm.shfl.sync.bfly.i32", "llvm.nvvm.shfl.sync.up.i32",
                                        "llvm.nvvm.shfl.sync.idx.i32"};
    LLVMBuilderRef builder = emitter->builder;
    int depth = emit_here(emitter),
        bits = (value.type == TYPE_PRED ? 8 : 8 * type_bytes(value.type)) * value.lanes;
    int words = (int)ceiling_divide(bits, 32);
    // The last operand holds the bits of a lane's number that name its group, and the lane to stop at.
    int bounds = (GPU_WARP_THREADS - width) << 8 | (kind == SHUFFLE_UP ? 0 : GPU_WARP_THREADS - 1);
    LLVMTypeRef stored = memory_type(emitter->unit, value.type, value.lanes),
                whole = LLVMIntTypeInContext(emitter->unit->context, bits);
    LLVMTypeRef word_type = memory_type(emitter->unit, TYPE_U32, words);
    LLVMValueRef raw = value.type == TYPE_PRED ? LLVMBuildZExt(builder, value.llvm, stored, "") : value.llvm,
                 moved = NULL;
    raw = bits < 32 ? LLVMBuildZExt(builder, LLVMBuildBitCast(builder, raw, whole, ""), word_type, "")
                    : LLVMBuildBitCast(builder, raw, word_type, "");
    for (int word = 0; word < words; word++) {
        LLVMValueRef arguments[] = {constant_bits(emitter, TYPE_U32, 1, UINT32_MAX).llvm,
                                    lane_of(emitter, raw, words, word),
                                    constant_bits(emitter, TYPE_U32, 1, (uint64_t)operand).llvm,
                                    constant_bits(emitter, TYPE_U32, 1, (uint64_t)bounds).llvm};
        moved = with_lane(emitter, moved, words, word,
                          emit_intrinsic(emitter, names[kind], 0, NULL, COUNT_OF(arguments), arguments));
    }
    moved =
        LLVMBuildBitCast(builder, bits < 32 ? LLVMBuildTrunc(builder, moved, whole, "") : moved, stored, "");
    return value_from_memory(emitter, value.type, moved, depth);
}

void emit_load_squares(Emitter *emitter, Array array, const Index *offset, bool transposes, Value *words) {
    LLVMValueRef address = emit_address(emitter, array.base, offset, type_bytes(array.type)).llvm;
    int depth = emit_here(emitter);
    LLVMValueRef squares = emit_intrinsic(emitter,
                                          transposes ? "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16"
                                                     : "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16",
                                          1, (LLVMTypeRef[]){LLVMTypeOf(address)}, 1, &address);
    for (unsigned at = 0; at < 4; at++)
        words[at] = value_from_memory(emitter, TYPE_U32,
                                      LLVMBuildExtractValue(emitter->builder, squares, at, ""), depth);
}

Value emit_round_to_tf32(Emitter *emitter, Value value) {
    int depth = emit_here(emitter);
    LLVMValueRef words = NULL;
    for (int lane = 0; lane < value.lanes; lane++) {
        LLVMValueRef own = lane_of(emitter, value.llvm, value.lanes, lane);
        words = with_lane(emitter, words, value.lanes, lane,
                          emit_intrinsic(emitter, "llvm.nvvm.f2tf32.rna", 0, NULL, 1, &own));
    }
    return value_from_memory(emitter, TYPE_F32,
                             LLVMBuildBitCast(emitter->builder, words, LLVMTypeOf(value.llvm), ""), depth);
}

Value emit_multiply_matrices(Emitter *emitter, ElementType factor_type, const Value *left, const Value *right,
                             Value totals) {
    static const char *const names[TYPE_COUNT] = {[TYPE_F16] = "llvm.nvvm.mma.m16n8k16.row.col.f32.f32",
                                                  [TYPE_BF16] = "llvm.nvvm.mma.m16n8k16.row.col.bf16",
                                                  [TYPE_F32] = "llvm.nvvm.mma.m16n8k8.row.col.tf32",
                                                  [TYPE_S8] = "llvm.nvvm.mma.m16n8k32.row.col.s8"};
    LLVMTypeRef word = factor_type == TYPE_F16
                           ? LLVMVectorType(LLVMHalfTypeInContext(emitter->unit->context), 2)
                           : memory_type(emitter->unit, TYPE_U32, 1);
    int depth = emit_here(emitter);
    LLVMValueRef arguments[10], sums = NULL;
    for (int at = 0; at < COUNT_OF(arguments); at++)
        arguments[at] =
            at < 6 ? LLVMBuildBitCast(emitter->builder, (at < 4 ? left[at] : right[at - 4]).llvm, word, "")
                   : lane_of(emitter, totals.llvm, totals.lanes, at - 6);
    LLVMValueRef results =
        emit_intrinsic(emitter, names[factor_type], 0, NULL, COUNT_OF(arguments), arguments);
    for (int lane = 0; lane < totals.lanes; lane++)
        sums = with_lane(emitter, sums, totals.lanes, lane,
                         LLVMBuildExtractValue(emitter->builder, results, (unsigned)lane, ""));
    return value_from_memory(emitter, totals.type, sums, depth);
}

// The largest power of two of bytes, up to the widest access, that the offset is always a multiple of.
static int alignment_of(Array array, const Index *offset) {
    int64_t divisor = common_divisor(WIDEST_ACCESS, offset->constant * type_bytes(array.type));
    for (int at = 0; at < offset->term_count; at++)
        divisor = common_divisor(divisor, offset->terms[at].coefficient * type_bytes(array.type));
    return (int)divisor;
}

static bool is_whole_vector(Array array, LaneSplit split, int lanes) {
    return split.step == 1 && split.count == lanes &&
           alignment_of(array, split.uniform) >= smaller(lanes * type_bytes(array.type), WIDEST_ACCESS);
}

static LLVMValueRef aligned(LLVMValueRef access, int alignment) {
    LLVMSetAlignment(access, alignment);
    return access;
}

static LLVMValueRef element_address(Emitter *emitter, Array array, LLVMValueRef base, LLVMValueRef offset) {
    return LLVMBuildGEP2(emitter->builder, memory_type(emitter->unit, array.type, 1), base, &offset, 1, "");
}

Value gpu_load(Emitter *emitter, Array array, const Index *offset, int lanes, bool may_leave, int floor) {
    LaneSplit split = split_by_lane(emitter, offset);
    // An aligned vector lies wholly inside the array or wholly outside, if the array is whole vectors.
    bool is_whole = is_whole_vector(array, split, lanes) && (!may_leave || array.elements % lanes == 0);
    if (is_whole || !split.varying->term_count) {
        Value address = may_leave ? emit_offset_inside(emitter, array, split.uniform)
                                  : emit_address(emitter, array.base, split.uniform, type_bytes(array.type));
        int depth = emit_at(emitter, (int)larger(larger(address.depth, array.base.depth), floor));
        if (may_leave)
            address.llvm = element_address(emitter, array, array.base.llvm, address.llvm);
        LLVMValueRef raw = LLVMBuildLoad2(
            emitter->builder, memory_type(emitter->unit, array.type, is_whole ? lanes : 1), address.llvm, "");
        return value_from_memory(emitter, array.type, aligned(raw, alignment_of(array, split.uniform)),
                                 depth);
    }
    Value address =
        may_leave ? array.base : emit_address(emitter, array.base, split.uniform, type_bytes(array.type));
    Value offsets =
        may_leave ? emit_offset_inside(emitter, array, offset) : emit_index(emitter, split.varying);
    int depth = emit_at(emitter, (int)larger(larger(address.depth, offsets.depth), floor));
    LLVMValueRef vector = NULL;
    for (int lane = 0; lane < lanes; lane++) {
        LLVMValueRef place =
            element_address(emitter, array, address.llvm, lane_of(emitter, offsets.llvm, lanes, lane));
        LLVMValueRef raw =
            LLVMBuildLoad2(emitter->builder, memory_type(emitter->unit, array.type, 1), place, "");
        vector = with_lane(emitter, vector, lanes, lane, aligned(raw, type_bytes(array.type)));
    }
    return value_from_memory(emitter, array.type, vector, depth);
}

void gpu_store(Emitter *emitter, Array array, const Index *offset, Value value, int lanes) {
    LaneSplit split = split_by_lane(emitter, offset);
    lanes = split.varying->term_count ? lanes : 1;
    value =
        emit_splat(emitter, value.type == TYPE_PRED ? emit_convert(emitter, value, TYPE_U8) : value, lanes);
    Value address = emit_address(emitter, array.base, split.uniform, type_bytes(array.type));
    if (lanes == 1 || is_whole_vector(array, split, lanes)) {
        emit_here(emitter);
        LLVMValueRef stored = lanes == 1 ? lane_of(emitter, value.llvm, value.lanes, 0) : value.llvm;
        aligned(LLVMBuildStore(emitter->builder, stored, address.llvm), alignment_of(array, split.uniform));
        return;
    }
    Value offsets = emit_index(emitter, split.varying);
    emit_here(emitter);
    for (int lane = 0; lane < lanes; lane++) {
        LLVMValueRef place =
            element_address(emitter, array, address.llvm, lane_of(emitter, offsets.llvm, lanes, lane));
        aligned(LLVMBuildStore(emitter->builder, lane_of(emitter, value.llvm, lanes, lane), place),
                type_bytes(array.type));
    }
}
