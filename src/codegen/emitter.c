#include "codegen/emitter.h"

#include "base/integer.h"

#include <string.h>

enum { RARE_WEIGHT = 2000, LONGEST_CHAIN = 256 };

LLVMBasicBlockRef new_block(const Emitter *emitter) {
    return LLVMAppendBasicBlockInContext(emitter->unit->context, emitter->function, "");
}

void add_function_attribute(const Emitter *emitter, const char *name) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(emitter->function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(emitter->unit->context, kind, 0));
}

Emitter emitter_open(Unit *unit, const char *name, LLVMTypeRef result, int count, LLVMTypeRef *parameters) {
    Emitter emitter = {.unit = unit, .builder = unit->builder, .pool = {.arena = unit->arena}};
    emitter.function =
        name ? LLVMGetNamedFunction(unit->module, name) : NULL; // A caller may have declared it.
    if (!emitter.function)
        emitter.function = LLVMAddFunction(unit->module, name ? name : "helper",
                                           LLVMFunctionType(result, parameters, count, false));
    if (!name)
        LLVMSetLinkage(emitter.function, LLVMInternalLinkage);
    add_function_attribute(&emitter, "nounwind");
    PUSH(unit->arena, &emitter.levels, new_block(&emitter));
    emit_here(&emitter);
    return emitter;
}

void emitter_close(Emitter *emitter, LLVMValueRef result) {
    emit_here(emitter);
    if (result)
        LLVMBuildRet(emitter->builder, result);
    else
        LLVMBuildRetVoid(emitter->builder);
}

void emitter_forget(Emitter *emitter) {
    emitter->floor = emitter_depth(emitter);
    emitter->memo = (PairMap){0};
}

int emit_at(Emitter *emitter, int depth) {
    depth = (int)smaller(larger(depth, emitter->floor), emitter_depth(emitter));
    if (!emitter->is_pinned)
        LLVMPositionBuilderAtEnd(emitter->builder, emitter->levels.items[depth]);
    return depth;
}

void continue_in(Emitter *emitter, LLVMBasicBlockRef block) {
    emitter->levels.items[emitter_depth(emitter)] = block;
    emit_here(emitter);
}

InnerLevels leave_inner_levels(Emitter *emitter, int depth) {
    depth = emit_at(emitter, depth);
    InnerLevels inner = {emitter_depth(emitter) - depth, NULL};
    inner.blocks =
        COPY_ARRAY(emitter->unit->arena, LLVMBasicBlockRef, emitter->levels.items + depth + 1, inner.count);
    emitter->levels.count = depth + 1;
    return inner;
}

void restore_inner_levels(Emitter *emitter, InnerLevels inner) {
    for (int at = 0; at < inner.count; at++)
        PUSH(emitter->unit->arena, &emitter->levels, inner.blocks[at]);
}

LLVMTypeRef pointer_type(const Unit *unit) {
    return LLVMPointerTypeInContext(unit->context, 0);
}

LLVMTypeRef vector_of(LLVMTypeRef element, int lanes) {
    return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

LLVMTypeRef memory_type(const Unit *unit, ElementType type, int lanes) {
    return vector_of(type == TYPE_F32   ? LLVMFloatTypeInContext(unit->context)
                     : type == TYPE_F64 ? LLVMDoubleTypeInContext(unit->context)
                                        : LLVMIntTypeInContext(unit->context, 8 * type_bytes(type)),
                     lanes);
}

LLVMTypeRef register_type(const Unit *unit, ElementType type, int lanes) {
    return type == TYPE_PRED ? vector_of(LLVMInt1TypeInContext(unit->context), lanes)
                             : memory_type(unit, type, lanes);
}

Value constant_bits(const Emitter *emitter, ElementType type, int lanes, uint64_t bits) {
    LLVMTypeRef integer =
        LLVMIntTypeInContext(emitter->unit->context, type == TYPE_PRED ? 1 : 8 * type_bytes(type));
    LLVMValueRef scalar =
        LLVMConstBitCast(LLVMConstInt(integer, bits, false), register_type(emitter->unit, type, 1));
    LLVMValueRef elements[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = scalar;
    return (Value){.llvm = lanes == 1 ? scalar : LLVMConstVector(elements, lanes),
                   .type = type,
                   .lanes = lanes,
                   .has_short_nan = !(bits & 0xffff) || (bits & 0x7f800000) != 0x7f800000};
}

LLVMValueRef constant_vector(const Emitter *emitter, ElementType type, int lanes, const int64_t *values) {
    LLVMTypeRef element = register_type(emitter->unit, type, 1);
    LLVMValueRef elements[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++)
        elements[lane] = LLVMConstInt(element, (uint64_t)values[lane], true);
    return LLVMConstVector(elements, lanes);
}

Value first_lanes(const Emitter *emitter, int count, int lanes) {
    int64_t flags[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++)
        flags[lane] = -(lane < count);
    return (Value){
        .llvm = constant_vector(emitter, TYPE_PRED, lanes, flags), .type = TYPE_PRED, .lanes = lanes};
}

LLVMValueRef emit_intrinsic(Emitter *emitter, const char *name, int overload_count, LLVMTypeRef *overloads,
                            int count, LLVMValueRef *arguments) {
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(
        emitter->unit->module, LLVMLookupIntrinsicID(name, strlen(name)), overloads, overload_count);
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(function), function, arguments, count, "");
}

LLVMValueRef emit_shuffle(Emitter *emitter, LLVMValueRef first, LLVMValueRef second, int lanes,
                          const int64_t *picks) {
    LLVMTypeRef index = LLVMInt32TypeInContext(emitter->unit->context);
    LLVMValueRef mask[MOST_LANES];
    for (int lane = 0; lane < lanes; lane++)
        mask[lane] =
            picks[lane] < 0 ? LLVMGetPoison(index) : LLVMConstInt(index, (uint64_t)picks[lane], false);
    return LLVMBuildShuffleVector(emitter->builder, first, second ? second : LLVMConstNull(LLVMTypeOf(first)),
                                  LLVMConstVector(mask, lanes), "");
}

LLVMValueRef lane_of(Emitter *emitter, LLVMValueRef value, int lanes, int lane) {
    return lanes == 1
               ? value
               : LLVMBuildExtractElement(emitter->builder, value, constant_index(emitter, lane).llvm, "");
}

LLVMValueRef with_lane(Emitter *emitter, LLVMValueRef vector, int lanes, int lane, LLVMValueRef element) {
    if (lanes == 1)
        return element;
    return LLVMBuildInsertElement(emitter->builder,
                                  vector ? vector : LLVMGetPoison(LLVMVectorType(LLVMTypeOf(element), lanes)),
                                  element, constant_index(emitter, lane).llvm, "");
}

LLVMValueRef emit_byte_offset(Emitter *emitter, LLVMValueRef pointer, int64_t bytes) {
    LLVMValueRef offset = constant_index(emitter, bytes).llvm;
    return bytes ? LLVMBuildGEP2(emitter->builder, memory_type(emitter->unit, TYPE_U8, 1), pointer, &offset,
                                 1, "")
                 : pointer;
}

LLVMValueRef emit_stack_buffer(Emitter *emitter, int64_t bytes) {
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(emitter->function);
    LLVMPositionBuilder(emitter->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef buffer = LLVMBuildAlloca(
        emitter->builder, LLVMArrayType2(memory_type(emitter->unit, TYPE_U8, 1), (uint64_t)bytes), "");
    LLVMSetAlignment(buffer, (unsigned)smaller(power_of_two_at_least(bytes), 64));
    emit_here(emitter);
    return buffer;
}

static LLVMBasicBlockRef innermost_block(const Emitter *emitter) {
    return emitter->levels.items[emitter_depth(emitter)];
}

// The way into a loop is made when it closes, as until then code may be lifted to the level above.
Loop loop_open(Emitter *emitter, Value from, Value to, int64_t step, int carried_count, Value *carried) {
    Arena *arena = emitter->unit->arena;
    Loop loop = {.limit = to, .step = step, .carried_count = carried_count, .carried = carried};
    loop.phis = NEW_ARRAY(arena, LLVMValueRef, 2 * (carried_count + 1)); // Each phi, then its first value.
    PUSH(arena, &emitter->levels, new_block(emitter));
    int depth = emit_here(emitter);
    loop.counter = from;
    for (int at = 0; at <= carried_count; at++) {
        Value *value = at < carried_count ? &carried[at] : &loop.counter;
        LLVMValueRef phi = LLVMBuildPhi(emitter->builder, LLVMTypeOf(value->llvm), "");
        loop.phis[at] = phi;
        loop.phis[carried_count + 1 + at] = value->llvm;
        *value = (Value){.llvm = phi, .type = value->type, .lanes = value->lanes, .depth = depth};
    }
    return loop;
}

void loop_close(Emitter *emitter, const Loop *loop) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMBasicBlockRef header = LLVMGetInstructionParent(loop->counter.llvm), last = innermost_block(emitter);
    LLVMBasicBlockRef after = new_block(emitter);
    emit_here(emitter);
    LLVMValueRef next =
        LLVMBuildNSWAdd(builder, loop->counter.llvm,
                        constant_bits(emitter, loop->counter.type, 1, (uint64_t)loop->step).llvm, "");
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, next, loop->limit.llvm, ""), header, after);
    emitter->levels.count--;
    emitter->floor = (int)smaller(emitter->floor, emitter_depth(emitter));
    LLVMBasicBlockRef sources[] = {innermost_block(emitter), last};
    int depth = emit_here(emitter);
    LLVMBuildBr(builder, header);
    for (int at = 0; at <= loop->carried_count; at++) {
        LLVMValueRef values[] = {loop->phis[loop->carried_count + 1 + at],
                                 at < loop->carried_count ? loop->carried[at].llvm : next};
        LLVMAddIncoming(loop->phis[at], values, sources, 2);
        if (at < loop->carried_count)
            loop->carried[at].depth = depth;
    }
    continue_in(emitter, after);
}

Branch branch_open(Emitter *emitter, LLVMValueRef condition, bool is_rare) {
    Branch branch = {.condition = condition, .start = new_block(emitter), .is_rare = is_rare};
    PUSH(emitter->unit->arena, &emitter->levels, branch.start);
    emit_here(emitter);
    return branch;
}

Branch branch_open_apart(Emitter *emitter, LLVMValueRef condition) {
    Branch branch = branch_open(emitter, condition, false);
    branch.is_apart = true;
    branch.outer_memo = emitter->memo;
    branch.outer_floor = emitter->floor;
    emitter_forget(emitter);
    return branch;
}

static void mark_rare(const Unit *unit, LLVMValueRef jump) {
    LLVMTypeRef word = LLVMInt32TypeInContext(unit->context);
    LLVMMetadataRef weights[] = {
        LLVMMDStringInContext2(unit->context, "branch_weights", strlen("branch_weights")),
        LLVMValueAsMetadata(LLVMConstInt(word, 1, false)),
        LLVMValueAsMetadata(LLVMConstInt(word, RARE_WEIGHT, false))};
    LLVMSetMetadata(
        jump, LLVMGetMDKindIDInContext(unit->context, "prof", strlen("prof")),
        LLVMMetadataAsValue(unit->context, LLVMMDNodeInContext2(unit->context, weights, COUNT_OF(weights))));
}

void branch_close(Emitter *emitter, Branch *branch) {
    LLVMBasicBlockRef after = new_block(emitter);
    branch->end = innermost_block(emitter);
    emit_here(emitter);
    LLVMBuildBr(emitter->builder, after);
    emitter->levels.count--;
    emitter->floor = (int)smaller(emitter->floor, emitter_depth(emitter));
    branch->before = innermost_block(emitter);
    emit_here(emitter);
    LLVMValueRef jump = LLVMBuildCondBr(emitter->builder, branch->condition, branch->start, after);
    if (branch->is_rare)
        mark_rare(emitter->unit, jump);
    continue_in(emitter, after);
    if (branch->is_apart) {
        emitter->memo = branch->outer_memo;
        emitter->floor = branch->outer_floor;
    }
}

LLVMValueRef branch_join(Emitter *emitter, const Branch *branch, LLVMValueRef taken, LLVMValueRef skipped) {
    LLVMValueRef phi = LLVMBuildPhi(emitter->builder, LLVMTypeOf(taken), "");
    LLVMAddIncoming(phi, (LLVMValueRef[]){taken, skipped}, (LLVMBasicBlockRef[]){branch->end, branch->before},
                    2);
    return phi;
}

int lanes_of(LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

int64_t summed_block(int64_t turns, int64_t chain) {
    if (turns == 1 || turns * chain <= LONGEST_CHAIN)
        return 0;
    int64_t block = larger(LONGEST_CHAIN / chain, 1);
    while (turns > block * LONGEST_CHAIN)
        block *= LONGEST_CHAIN;
    return ceiling_divide(turns, ceiling_divide(turns, block)); // Even, with no sliver at the end.
}
