// The core ops. LLVM leaves division by zero, long shifts and out-of-range conversions undefined, so each
// has a guard here, which folds away when the operand is a constant.
#include "codegen/arithmetic.h"

#include "base/integer.h"

#include <math.h>

typedef struct {
    Emitter *emitter;
    LLVMBuilderRef builder;
    ElementType type; // The operands'.
    int lanes;
} Site;

static LLVMTypeRef type_at(const Site *site, ElementType type) {
    return register_type(site->emitter->unit, type, site->lanes);
}

static LLVMValueRef bits_at(const Site *site, ElementType type, uint64_t bits) {
    return constant_bits(site->emitter, type, site->lanes, bits).llvm;
}

static LLVMValueRef number_at(const Site *site, double value) {
    return bits_at(site, site->type, bits_from_double(site->type, value));
}

static LLVMValueRef call(const Site *site, const char *name, int count, LLVMValueRef *arguments) {
    return emit_intrinsic(site->emitter, name, 1, (LLVMTypeRef[]){LLVMTypeOf(arguments[0])}, count,
                          arguments);
}

static LLVMValueRef choose(const Site *site, LLVMValueRef condition, LLVMValueRef if_true,
                           LLVMValueRef if_false) {
    if (condition == LLVMConstAllOnes(LLVMTypeOf(condition)) || if_true == if_false)
        return if_true;
    return LLVMIsNull(condition) ? if_false
                                 : LLVMBuildSelect(site->builder, condition, if_true, if_false, "");
}

static LLVMValueRef is_nan(const Site *site, LLVMValueRef value) {
    return LLVMBuildFCmp(site->builder, LLVMRealUNO, value, value, "");
}

static LLVMValueRef compare(const Site *site, Direction direction, LLVMValueRef left, LLVMValueRef right) {
    static const LLVMRealPredicate real[] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT,
                                             LLVMRealOLE, LLVMRealOGT, LLVMRealOGE};
    static const LLVMIntPredicate integer[2][6] = {
        {LLVMIntEQ, LLVMIntNE, LLVMIntULT, LLVMIntULE, LLVMIntUGT, LLVMIntUGE},
        {LLVMIntEQ, LLVMIntNE, LLVMIntSLT, LLVMIntSLE, LLVMIntSGT, LLVMIntSGE}};
    if (type_is_float(site->type))
        return LLVMBuildFCmp(site->builder, real[direction], left, right, "");
    return LLVMBuildICmp(site->builder, integer[type_is_signed(site->type)][direction], left, right, "");
}

static LLVMValueRef divide_safely(const Site *site, bool is_quotient, LLVMValueRef left, LLVMValueRef right) {
    LLVMBuilderRef builder = site->builder;
    bool is_signed = type_is_signed(site->type);
    if (site->lanes == 1 || LLVMIsConstant(right) || type_bytes(site->type) == 8)
        return LLVMBuildBinOp(
            builder, is_quotient ? (is_signed ? LLVMSDiv : LLVMUDiv) : (is_signed ? LLVMSRem : LLVMURem),
            left, right, "");
    // Processors divide no integer vectors, but a float with room to spare gives the exact quotient.
    LLVMTypeRef real = type_at(site, type_bytes(site->type) == 4 ? TYPE_F64 : TYPE_F32);
    LLVMValueRef dividend = LLVMBuildCast(builder, is_signed ? LLVMSIToFP : LLVMUIToFP, left, real, "");
    LLVMValueRef divisor = LLVMBuildCast(builder, is_signed ? LLVMSIToFP : LLVMUIToFP, right, real, "");
    LLVMValueRef quotient =
        LLVMBuildCast(builder, is_signed ? LLVMFPToSI : LLVMFPToUI,
                      LLVMBuildFDiv(builder, dividend, divisor, ""), LLVMTypeOf(left), "");
    return is_quotient ? quotient
                       : LLVMBuildSub(builder, left, LLVMBuildMul(builder, quotient, right, ""), "");
}

// x / 0 is all ones and x % 0 is x. Dividing by -1 negates, and so wraps.
static LLVMValueRef divide_integers(const Site *site, bool is_quotient, LLVMValueRef left,
                                    LLVMValueRef right) {
    LLVMValueRef ones = LLVMConstAllOnes(LLVMTypeOf(left)), by_minus_one = bits_at(site, TYPE_PRED, 0);
    LLVMValueRef by_zero = compare(site, DIRECTION_EQ, right, number_at(site, 0)), is_unsafe = by_zero;
    if (type_is_signed(site->type)) {
        by_minus_one = compare(site, DIRECTION_EQ, right, ones);
        is_unsafe = LLVMBuildOr(site->builder, by_zero, by_minus_one, "");
    }
    LLVMValueRef result =
        divide_safely(site, is_quotient, left, choose(site, is_unsafe, number_at(site, 1), right));
    if (is_quotient && !LLVMIsNull(by_minus_one))
        result = choose(site, by_minus_one, LLVMBuildNeg(site->builder, left, ""), result);
    return choose(site, by_zero, is_quotient ? ones : left, result);
}

static LLVMValueRef shift(const Site *site, Opcode opcode, LLVMValueRef value, LLVMValueRef count) {
    LLVMValueRef longest = number_at(site, type_info[site->type].bits - 1);
    LLVMValueRef fits = LLVMBuildICmp(site->builder, LLVMIntULE, count, longest, "");
    if (opcode == OP_SHIFT_RIGHT_ARITHMETIC)
        return LLVMBuildAShr(site->builder, value, choose(site, fits, count, longest), "");
    LLVMValueRef shifted =
        LLVMBuildBinOp(site->builder, opcode == OP_SHIFT_LEFT ? LLVMShl : LLVMLShr, value, count, "");
    return choose(site, fits, shifted, number_at(site, 0));
}

static bool constant_number(LLVMValueRef value, double *number) {
    if (!LLVMIsConstant(value))
        return false;
    LLVMValueRef element = LLVMIsAConstantFP(value) ? value : LLVMGetAggregateElement(value, 0);
    for (unsigned lane = 1; element != value && lane < LLVMGetVectorSize(LLVMTypeOf(value)); lane++)
        if (LLVMGetAggregateElement(value, lane) != element)
            return false;
    *number = LLVMIsAConstantFP(element) ? LLVMConstRealGetDouble(element, &(LLVMBool){0}) : NAN;
    return !isnan(*number);
}

// Against a constant, one comparison is enough to keep a NaN and to order the zeros.
static LLVMValueRef extreme_float(const Site *site, bool is_maximum, LLVMValueRef left, LLVMValueRef right) {
    double bound;
    for (int side = 0; side < 2; side++) {
        LLVMValueRef constant = side ? left : right, other = side ? right : left;
        if (!constant_number(constant, &bound))
            continue;
        bool wins_ties = bound == 0 && !signbit(bound) == is_maximum;
        Direction direction = is_maximum ? (wins_ties ? DIRECTION_GE : DIRECTION_GT)
                                         : (wins_ties ? DIRECTION_LE : DIRECTION_LT);
        return choose(site, compare(site, direction, constant, other), constant, other);
    }
    return call(site, is_maximum ? "llvm.maximum" : "llvm.minimum", 2, (LLVMValueRef[]){left, right});
}

static LLVMValueRef float_op(const Site *site, Opcode opcode, LLVMValueRef *operands) {
    static const LLVMOpcode instructions[OP_COUNT] = {
        [OP_ADD] = LLVMFAdd, [OP_SUBTRACT] = LLVMFSub, [OP_MULTIPLY] = LLVMFMul, [OP_DIVIDE] = LLVMFDiv};
    static const char *const intrinsics[OP_COUNT] = {
        [OP_ABS] = "llvm.fabs",  [OP_SQRT] = "llvm.sqrt",       [OP_FLOOR] = "llvm.floor",
        [OP_CEIL] = "llvm.ceil", [OP_ROUND_EVEN] = "llvm.rint", [OP_FMA] = "llvm.fma"};
    if (instructions[opcode])
        return LLVMBuildBinOp(site->builder, instructions[opcode], operands[0], operands[1], "");
    if (intrinsics[opcode])
        return call(site, intrinsics[opcode], op_info[opcode].operand_count, operands);
    if (opcode == OP_NEGATE)
        return LLVMBuildFNeg(site->builder, operands[0], "");
    return extreme_float(site, opcode == OP_MAXIMUM, operands[0], operands[1]);
}

static bool has_some_zero_lanes(LLVMValueRef value) {
    if (!LLVMIsAConstantVector(value) && !LLVMIsAConstantDataVector(value))
        return false;
    for (int lane = 0; lane < lanes_of(value); lane++)
        if (LLVMIsNull(LLVMGetAggregateElement(value, (unsigned)lane)))
            return true;
    return false;
}

// LLVM 19 can mistake the lanes that a constant clears for undefined ones (llvm-project issue 134602).
static LLVMValueRef integer_instruction(const Site *site, LLVMOpcode instruction, LLVMValueRef *operands) {
    LLVMValueRef result = LLVMBuildBinOp(site->builder, instruction, operands[0], operands[1], "");
    bool clears = (instruction == LLVMAnd || instruction == LLVMMul) &&
                  (has_some_zero_lanes(operands[0]) || has_some_zero_lanes(operands[1]));
    return clears && !LLVMIsConstant(result) ? LLVMBuildFreeze(site->builder, result, "") : result;
}

static LLVMValueRef integer_op(const Site *site, Opcode opcode, LLVMValueRef *operands) {
    static const LLVMOpcode instructions[OP_COUNT] = {
        [OP_ADD] = LLVMAdd, [OP_SUBTRACT] = LLVMSub, [OP_MULTIPLY] = LLVMMul,
        [OP_AND] = LLVMAnd, [OP_OR] = LLVMOr,        [OP_XOR] = LLVMXor};
    bool is_signed = type_is_signed(site->type);
    LLVMValueRef no = constant_bits(site->emitter, TYPE_PRED, 1, 0).llvm;
    switch (opcode) {
    case OP_NOT:
        return LLVMBuildNot(site->builder, operands[0], "");
    case OP_NEGATE:
        return LLVMBuildNeg(site->builder, operands[0], "");
    case OP_ABS:
        return is_signed ? call(site, "llvm.abs", 2, (LLVMValueRef[]){operands[0], no}) : operands[0];
    case OP_POPULATION_COUNT:
        return call(site, "llvm.ctpop", 1, operands);
    case OP_COUNT_LEADING_ZEROS:
        return call(site, "llvm.ctlz", 2, (LLVMValueRef[]){operands[0], no});
    case OP_MAXIMUM:
        return call(site, is_signed ? "llvm.smax" : "llvm.umax", 2, operands);
    case OP_MINIMUM:
        return call(site, is_signed ? "llvm.smin" : "llvm.umin", 2, operands);
    case OP_DIVIDE:
    case OP_REMAINDER:
        return divide_integers(site, opcode == OP_DIVIDE, operands[0], operands[1]);
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT_LOGICAL:
    case OP_SHIFT_RIGHT_ARITHMETIC:
        return shift(site, opcode, operands[0], operands[1]);
    default:
        return integer_instruction(site, instructions[opcode], operands);
    }
}

static bool is_half(ElementType type) {
    return type == TYPE_F16 || type == TYPE_BF16;
}

static LLVMTypeRef half_type(const Site *site, ElementType type) {
    LLVMContextRef context = site->emitter->unit->context;
    return vector_of(type == TYPE_F16 ? LLVMHalfTypeInContext(context) : LLVMBFloatTypeInContext(context),
                     site->lanes);
}

static LLVMValueRef widen(const Site *site, Value half) {
    LLVMBuilderRef builder = site->builder;
    if (half.widened)
        return half.widened;
    if (half.type == TYPE_F16)
        return LLVMBuildFPExt(builder, LLVMBuildBitCast(builder, half.llvm, half_type(site, TYPE_F16), ""),
                              type_at(site, TYPE_F32), "");
    if (site->emitter->unit->target->multiprocessors && half.lanes > 1)
        return emit_widened_pairs(site->emitter, half);
    LLVMValueRef bits = LLVMBuildZExt(builder, half.llvm, type_at(site, TYPE_U32), "");
    return LLVMBuildBitCast(builder, LLVMBuildShl(builder, bits, bits_at(site, TYPE_U32, 16), ""),
                            type_at(site, TYPE_F32), "");
}

// By integer arithmetic, since x86's bf16 instructions flush subnormals. It relies on arithmetic passing a
// NaN's low bits on, which a GPU's does not.
static void round_to_bf16(const Site *site, Value wide, Value *result) {
    LLVMBuilderRef builder = site->builder;
    LLVMValueRef bits = LLVMBuildBitCast(builder, wide.llvm, type_at(site, TYPE_U32), "");
    LLVMValueRef sixteen = bits_at(site, TYPE_U32, 16);
    LLVMValueRef odd =
        LLVMBuildAnd(builder, LLVMBuildLShr(builder, bits, sixteen, ""), bits_at(site, TYPE_U32, 1), "");
    // An odd result turns a tie into more than half. The `and` and `or` are one instruction on AVX-512.
    LLVMValueRef rounded =
        LLVMBuildAdd(builder, LLVMBuildOr(builder, bits, odd, ""), bits_at(site, TYPE_U32, 0x7fff), "");
    if (!wide.has_short_nan) {
        LLVMValueRef quiet = LLVMBuildOr(builder, bits, bits_at(site, TYPE_U32, 0x400000), "");
        rounded = choose(site, is_nan(site, wide.llvm), quiet, rounded);
    }
    result->llvm =
        LLVMBuildTrunc(builder, LLVMBuildLShr(builder, rounded, sixteen, ""), type_at(site, TYPE_U16), "");
    result->widened =
        LLVMBuildBitCast(builder, LLVMBuildAnd(builder, rounded, bits_at(site, TYPE_U32, 0xffff0000), ""),
                         type_at(site, TYPE_F32), "");
}

// llvm.fptosi.sat would say the same, but x86 lowers it one lane at a time.
static LLVMValueRef saturate_to_integer(const Site *site, LLVMValueRef value, ElementType type) {
    bool is_signed = type_is_signed(type);
    double limit = ldexp(1, type_info[type].bits - is_signed);
    LLVMValueRef lowest = number_at(site, is_signed ? -limit : 0);
    LLVMValueRef raised = choose(site, compare(site, DIRECTION_GT, value, lowest), value, lowest);
    LLVMValueRef result =
        LLVMBuildCast(site->builder, is_signed ? LLVMFPToSI : LLVMFPToUI, raised, type_at(site, type), "");
    result = choose(site, compare(site, DIRECTION_GE, value, number_at(site, limit)),
                    bits_at(site, type, bits_from_double(type, INFINITY)), result);
    return is_signed ? choose(site, is_nan(site, value), bits_at(site, type, 0), result) : result;
}

static void convert(const Site *site, Value from, Value *result) {
    LLVMBuilderRef builder = site->builder;
    LLVMTypeRef target = type_at(site, result->type);
    result->has_short_nan = from.type == TYPE_BF16 || !type_is_float(from.type);
    if (is_half(from.type))
        result->llvm = widen(site, from);
    else if (is_half(result->type) && site->emitter->unit->target->multiprocessors &&
             !LLVMIsConstant(from.llvm))
        result->llvm = emit_narrowed_pairs(site->emitter, from, result->type);
    else if (result->type == TYPE_BF16 && !site->emitter->unit->target->multiprocessors)
        round_to_bf16(site, from, result);
    else if (is_half(result->type))
        result->llvm = LLVMBuildBitCast(
            builder, LLVMBuildFPTrunc(builder, from.llvm, half_type(site, result->type), ""), target, "");
    else if (result->type == TYPE_PRED)
        result->llvm = compare(site, DIRECTION_NE, from.llvm, number_at(site, 0));
    else if (type_is_float(from.type))
        result->llvm = type_is_float(result->type) ? LLVMBuildFPCast(builder, from.llvm, target, "")
                                                   : saturate_to_integer(site, from.llvm, result->type);
    else if (type_is_float(result->type))
        result->llvm = LLVMBuildCast(builder, type_is_signed(from.type) ? LLVMSIToFP : LLVMUIToFP, from.llvm,
                                     target, "");
    else
        result->llvm = LLVMBuildIntCast2(builder, from.llvm, target, type_is_signed(from.type), "");
}

static LLVMValueRef reinterpret(const Site *site, Value from, ElementType type) {
    if (from.type == TYPE_PRED)
        return LLVMBuildIntCast2(site->builder, from.llvm, type_at(site, type), false, "");
    if (type == TYPE_PRED)
        return LLVMBuildICmp(site->builder, LLVMIntNE, from.llvm, LLVMConstNull(LLVMTypeOf(from.llvm)), "");
    return LLVMBuildBitCast(site->builder, from.llvm, type_at(site, type), "");
}

static LLVMValueRef spread(Emitter *emitter, LLVMValueRef scalar, int lanes) {
    static const int64_t zeros[MOST_LANES] = {0};
    LLVMValueRef vector =
        LLVMBuildInsertElement(emitter->builder, LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes)),
                               scalar, constant_index(emitter, 0).llvm, "");
    return emit_shuffle(emitter, vector, LLVMGetPoison(LLVMTypeOf(vector)), lanes, zeros);
}

Value emit_splat(Emitter *emitter, Value value, int lanes) {
    if (value.lanes > 1 || lanes == 1)
        return value;
    value.depth = emit_at(emitter, value.depth);
    if (is_half(value.type)) {
        Site site = {emitter, emitter->builder, value.type, 1};
        value.widened = spread(emitter, widen(&site, value), lanes);
    }
    value.llvm = spread(emitter, value.llvm, lanes);
    value.lanes = lanes;
    return value;
}

Value emit_core_op(Emitter *emitter, Opcode opcode, Direction direction, ElementType type,
                   const Value *operands) {
    int count = op_info[opcode].operand_count;
    Value result = {.type = type, .lanes = 1, .has_short_nan = true}, inputs[3] = {0};
    LLVMValueRef raw[3] = {0};
    for (int at = 0; at < count; at++)
        result.lanes = (int)larger(result.lanes, operands[at].lanes);
    for (int at = 0; at < count; at++) {
        inputs[at] = emit_splat(emitter, operands[at], result.lanes);
        raw[at] = inputs[at].llvm;
        result.depth = (int)larger(result.depth, inputs[at].depth);
        result.has_short_nan &= inputs[at].has_short_nan || inputs[at].type == TYPE_PRED;
    }
    if (opcode == OP_REMAINDER && type_is_float(type))
        return emit_float_remainder(emitter, inputs[0], inputs[1]);
    result.depth = emit_at(emitter, result.depth);
    Site site = {emitter, emitter->builder, inputs[count - 1].type, result.lanes};
    if (opcode == OP_CONVERT) {
        convert(&site, inputs[0], &result);
    } else if (opcode == OP_BITCAST_CONVERT) {
        result.llvm = reinterpret(&site, inputs[0], type);
        result.has_short_nan = false;
    } else if (opcode == OP_COMPARE) {
        result.llvm = compare(&site, direction, raw[0], raw[1]);
    } else if (opcode == OP_SELECT) {
        result.llvm = choose(&site, raw[0], raw[1], raw[2]);
        if (inputs[1].widened && inputs[2].widened)
            result.widened = choose(&site, raw[0], inputs[1].widened, inputs[2].widened);
    } else {
        result.llvm = (type_is_float(type) ? float_op : integer_op)(&site, opcode, raw);
    }
    return result;
}

Value emit_binary(Emitter *emitter, Opcode opcode, Value left, Value right) {
    return emit_core_op(emitter, opcode, DIRECTION_EQ, left.type, (Value[]){left, right});
}

Value emit_compare(Emitter *emitter, Direction direction, Value left, Value right) {
    return emit_core_op(emitter, OP_COMPARE, direction, TYPE_PRED, (Value[]){left, right});
}

Value emit_select(Emitter *emitter, Value condition, Value if_true, Value if_false) {
    return emit_core_op(emitter, OP_SELECT, DIRECTION_EQ, if_true.type,
                        (Value[]){condition, if_true, if_false});
}

Value emit_convert(Emitter *emitter, Value value, ElementType type) {
    return value.type == type ? value : emit_core_op(emitter, OP_CONVERT, DIRECTION_EQ, type, &value);
}

Value emit_widened_bf16(Emitter *emitter, Value wide) {
    Value bits = emit_core_op(emitter, OP_BITCAST_CONVERT, DIRECTION_EQ, TYPE_U32, &wide);
    Value high = emit_binary(emitter, OP_SHIFT_RIGHT_LOGICAL, bits, constant_bits(emitter, TYPE_U32, 1, 16));
    Value narrow = emit_convert(emitter, high, TYPE_U16);
    narrow.type = TYPE_BF16;
    narrow.widened = wide.llvm;
    return narrow;
}

Value emit_any_lane(Emitter *emitter, Value condition) {
    condition.depth = emit_at(emitter, condition.depth);
    if (condition.lanes > 1)
        condition.llvm = emit_intrinsic(emitter, "llvm.vector.reduce.or", 1,
                                        (LLVMTypeRef[]){LLVMTypeOf(condition.llvm)}, 1, &condition.llvm);
    condition.lanes = 1;
    return condition;
}
