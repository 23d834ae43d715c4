// The op table. Readers, the printer, the verifier and the passes all work from these rows.
//
// Every attribute is a list of integers; a single number or flag is a list of one. Operands come in
// HLO's order with tuples flattened.
#pragma once

enum { VARIADIC = -1 };

enum {
    TRAIT_ELEMENTWISE = 1 << 0, // Operands and result all have the same sizes.
    TRAIT_COMMUTATIVE = 1 << 1,
    TRAIT_MOVEMENT = 1 << 2, // Each result element is a copy of an operand element.
    TRAIT_CONTROL = 1 << 3,  // It hands whole tensors on. Other ops' graphs work on scalars.
    TRAIT_MATH = 1 << 4,     // On floats, the result is close to exact but not exactly rounded.
};

// The attributes of each op, by position.
enum { PARAMETER_NUMBER, PARAMETER_ATTRIBUTES };
enum { RESULT_NUMBER, RESULT_ATTRIBUTES };
enum { DIMENSIONS, DIMENSIONS_ATTRIBUTES }; // Of broadcast, transpose, reverse, concatenate, iota, reduce.
enum { COMPARE_DIRECTION, COMPARE_TOTAL_ORDER, COMPARE_ATTRIBUTES };
enum { PRECISION_EXPONENT_BITS, PRECISION_MANTISSA_BITS, PRECISION_ATTRIBUTES };
enum { SLICE_STARTS, SLICE_LIMITS, SLICE_STRIDES, SLICE_ATTRIBUTES };
enum { PAD_LOW, PAD_HIGH, PAD_INTERIOR, PAD_ATTRIBUTES };
enum {
    DOT_LEFT_BATCH,
    DOT_RIGHT_BATCH,
    DOT_LEFT_CONTRACTING,
    DOT_RIGHT_CONTRACTING,
    DOT_FACTORS,
    DOT_ATTRIBUTES,
};
// What a GPU may round the f32 factors of a dot or a convolution to. An empty list keeps them exact.
typedef enum { FACTORS_EXACT, FACTORS_TF32_IF_FASTER, FACTORS_TF32, FACTORS_BF16 } FactorFormat;
enum { TF32_MANTISSA_BITS = 10 };
enum { SORT_DIMENSION, SORT_IS_STABLE, SORT_ATTRIBUTES };
enum { TOP_K_LARGEST, TOP_K_ATTRIBUTES };
enum { SCAN_DIMENSION, SCAN_IS_REVERSED, SCAN_ATTRIBUTES };
enum { SLIDE_STRIDES, SLIDE_DILATIONS, SLIDE_ATTRIBUTES };
// The aliases give, for each result, the operand that starts out in its memory, or -1.
enum { CUSTOM_CALL_RECORD, CUSTOM_CALL_ALIASES, CUSTOM_CALL_HAS_EFFECT, CUSTOM_CALL_ATTRIBUTES };

// Gather and scatter describe the same map from a position among the slices to one in the operand.
enum {
    SLICES_WINDOW_DIMENSIONS, // offset_dims, update_window_dims
    SLICES_COLLAPSED,         // collapsed_slice_dims, inserted_window_dims
    SLICES_START_MAP,         // start_index_map, scatter_dims_to_operand_dims
    SLICES_OPERAND_BATCH,     // operand_batching_dims, input_batching_dims
    SLICES_INDICES_BATCH,     // start_indices_batching_dims, scatter_indices_batching_dims
    SLICES_INDEX_VECTOR,      // index_vector_dim
    // fusee's own, and usually empty: the one dimension of the updates that is neither window nor batch. It
    // promises that two windows that fit are disjoint, or equal to each other and to all between them.
    SCATTER_RUN_DIMENSION,
    SCATTER_ATTRIBUTES,
    GATHER_SLICE_SIZES = SCATTER_RUN_DIMENSION,
    GATHER_ATTRIBUTES,
};

// Each window list has one entry for each windowed dimension, defaults included.
enum {
    WINDOW_SIZES,
    WINDOW_STRIDES,
    WINDOW_PAD_LOW,
    WINDOW_PAD_HIGH,
    WINDOW_BASE_DILATIONS,
    WINDOW_DILATIONS,
    WINDOW_REVERSALS,
    WINDOW_ATTRIBUTES,
    CONVOLUTION_INPUT = WINDOW_ATTRIBUTES, // Which dimensions are {batch, feature, spatial 0, spatial 1...}.
    CONVOLUTION_KERNEL,                    // {output feature, input feature, spatial 0...}
    CONVOLUTION_OUTPUT,                    // {batch, feature, spatial 0...}
    CONVOLUTION_FEATURE_GROUPS,
    CONVOLUTION_BATCH_GROUPS,
    CONVOLUTION_FACTORS,
    CONVOLUTION_ATTRIBUTES,
};

enum { MAX_ATTRIBUTES = CONVOLUTION_ATTRIBUTES };

typedef enum { DIRECTION_EQ, DIRECTION_NE, DIRECTION_LT, DIRECTION_LE, DIRECTION_GT, DIRECTION_GE } Direction;

#define TRAITS_SYMMETRIC (TRAIT_ELEMENTWISE | TRAIT_COMMUTATIVE)
#define TRAITS_FUNCTION (TRAIT_ELEMENTWISE | TRAIT_MATH)

// clang-format off
#define FOR_EACH_OP(X) /* name, HLO spelling, operands, attributes, traits */ \
    X(PARAMETER,              "parameter",              0, PARAMETER_ATTRIBUTES, 0) \
    X(CONSTANT,               "constant",               0, 0, 0) \
    X(IOTA,                   "iota",                   0, DIMENSIONS_ATTRIBUTES, 0) \
    /* One result of a node that has several. */ \
    X(RESULT,                 "get-tuple-element",      1, RESULT_ATTRIBUTES, 0) \
    /* Stands for several values while a graph is built. No finished graph holds one. */ \
    X(TUPLE,                  "tuple",           VARIADIC, 0, 0) \
    X(ABS,                    "abs",                    1, 0, TRAIT_ELEMENTWISE) \
    X(NEGATE,                 "negate",                 1, 0, TRAIT_ELEMENTWISE) \
    X(SIGN,                   "sign",                   1, 0, TRAIT_ELEMENTWISE) \
    X(NOT,                    "not",                    1, 0, TRAIT_ELEMENTWISE) \
    X(POPULATION_COUNT,       "popcnt",                 1, 0, TRAIT_ELEMENTWISE) \
    X(COUNT_LEADING_ZEROS,    "count-leading-zeros",    1, 0, TRAIT_ELEMENTWISE) \
    X(FLOOR,                  "floor",                  1, 0, TRAIT_ELEMENTWISE) \
    X(CEIL,                   "ceil",                   1, 0, TRAIT_ELEMENTWISE) \
    X(ROUND_EVEN,             "round-nearest-even",     1, 0, TRAIT_ELEMENTWISE) \
    X(ROUND_AWAY,             "round-nearest-afz",      1, 0, TRAIT_ELEMENTWISE) \
    X(IS_FINITE,              "is-finite",              1, 0, TRAIT_ELEMENTWISE) \
    X(SQRT,                   "sqrt",                   1, 0, TRAIT_ELEMENTWISE) \
    X(REAL,                   "real",                   1, 0, TRAIT_ELEMENTWISE) \
    X(IMAG,                   "imag",                   1, 0, TRAIT_ELEMENTWISE) \
    X(CONVERT,                "convert",                1, 0, TRAIT_ELEMENTWISE) \
    /* Between types of different widths it adds or drops a last dimension: see node_is_elementwise. */ \
    X(BITCAST_CONVERT,        "bitcast-convert",        1, 0, TRAIT_ELEMENTWISE) \
    X(REDUCE_PRECISION,       "reduce-precision",       1, PRECISION_ATTRIBUTES, TRAIT_ELEMENTWISE) \
    X(RSQRT,                  "rsqrt",                  1, 0, TRAITS_FUNCTION) \
    X(CBRT,                   "cbrt",                   1, 0, TRAITS_FUNCTION) \
    X(EXP,                    "exponential",            1, 0, TRAITS_FUNCTION) \
    X(EXPM1,                  "exponential-minus-one",  1, 0, TRAITS_FUNCTION) \
    X(LOG,                    "log",                    1, 0, TRAITS_FUNCTION) \
    X(LOG1P,                  "log-plus-one",           1, 0, TRAITS_FUNCTION) \
    X(LOGISTIC,               "logistic",               1, 0, TRAITS_FUNCTION) \
    X(TANH,                   "tanh",                   1, 0, TRAITS_FUNCTION) \
    X(SIN,                    "sine",                   1, 0, TRAITS_FUNCTION) \
    X(COS,                    "cosine",                 1, 0, TRAITS_FUNCTION) \
    X(TAN,                    "tan",                    1, 0, TRAITS_FUNCTION) \
    X(ERF,                    "erf",                    1, 0, TRAITS_FUNCTION) \
    X(POWER,                  "power",                  2, 0, TRAITS_FUNCTION) \
    X(ATAN2,                  "atan2",                  2, 0, TRAITS_FUNCTION) \
    X(ADD,                    "add",                    2, 0, TRAITS_SYMMETRIC) \
    X(SUBTRACT,               "subtract",               2, 0, TRAIT_ELEMENTWISE) \
    X(MULTIPLY,               "multiply",               2, 0, TRAITS_SYMMETRIC) \
    X(DIVIDE,                 "divide",                 2, 0, TRAIT_ELEMENTWISE) \
    X(REMAINDER,              "remainder",              2, 0, TRAIT_ELEMENTWISE) \
    X(MAXIMUM,                "maximum",                2, 0, TRAITS_SYMMETRIC) \
    X(MINIMUM,                "minimum",                2, 0, TRAITS_SYMMETRIC) \
    X(AND,                    "and",                    2, 0, TRAITS_SYMMETRIC) \
    X(OR,                     "or",                     2, 0, TRAITS_SYMMETRIC) \
    X(XOR,                    "xor",                    2, 0, TRAITS_SYMMETRIC) \
    X(SHIFT_LEFT,             "shift-left",             2, 0, TRAIT_ELEMENTWISE) \
    X(SHIFT_RIGHT_LOGICAL,    "shift-right-logical",    2, 0, TRAIT_ELEMENTWISE) \
    X(SHIFT_RIGHT_ARITHMETIC, "shift-right-arithmetic", 2, 0, TRAIT_ELEMENTWISE) \
    X(COMPLEX,                "complex",                2, 0, TRAIT_ELEMENTWISE) \
    X(COMPARE,                "compare",                2, COMPARE_ATTRIBUTES, TRAIT_ELEMENTWISE) \
    /* Readers broadcast a scalar predicate or bound. */ \
    X(SELECT,                 "select",                 3, 0, TRAIT_ELEMENTWISE) \
    X(CLAMP,                  "clamp",                  3, 0, TRAIT_ELEMENTWISE) \
    /* `dimensions` need not be sorted. An operand dimension of size 1 may be stretched. */ \
    X(BROADCAST,              "broadcast",              1, DIMENSIONS_ATTRIBUTES, TRAIT_MOVEMENT) \
    X(RESHAPE,                "reshape",                1, 0, TRAIT_MOVEMENT) \
    X(TRANSPOSE,              "transpose",              1, DIMENSIONS_ATTRIBUTES, TRAIT_MOVEMENT) \
    X(REVERSE,                "reverse",                1, DIMENSIONS_ATTRIBUTES, TRAIT_MOVEMENT) \
    X(SLICE,                  "slice",                  1, SLICE_ATTRIBUTES, TRAIT_MOVEMENT) \
    X(PAD,                    "pad",                    2, PAD_ATTRIBUTES, TRAIT_MOVEMENT) \
    X(CONCATENATE,            "concatenate",     VARIADIC, DIMENSIONS_ATTRIBUTES, TRAIT_MOVEMENT) \
    /* The array, the update if any, then one scalar start for each dimension. */ \
    X(DYNAMIC_SLICE,          "dynamic-slice",   VARIADIC, 0, TRAIT_MOVEMENT) \
    X(DYNAMIC_UPDATE_SLICE,   "dynamic-update-slice", VARIADIC, 0, TRAIT_MOVEMENT) \
    X(GATHER,                 "gather",                 2, GATHER_ATTRIBUTES, TRAIT_MOVEMENT) \
    /* The identity. Simplifying removes it; one that lowering adds later asks for a stored copy. */ \
    X(COPY,                   "copy",                   1, 0, TRAIT_MOVEMENT) \
    X(SCATTER,                "scatter",         VARIADIC, SCATTER_ATTRIBUTES, 0) \
    X(REDUCE,                 "reduce",          VARIADIC, DIMENSIONS_ATTRIBUTES, 0) \
    X(REDUCE_WINDOW,          "reduce-window",   VARIADIC, WINDOW_ATTRIBUTES, 0) \
    /* Graphs: select, then scatter. */ \
    X(SELECT_AND_SCATTER,     "select-and-scatter",     3, WINDOW_ATTRIBUTES, 0) \
    X(MAP,                    "map",             VARIADIC, 0, 0) \
    X(DOT,                    "dot",                    2, DOT_ATTRIBUTES, 0) \
    X(CONVOLUTION,            "convolution",            2, CONVOLUTION_ATTRIBUTES, 0) \
    X(SORT,                   "sort",            VARIADIC, SORT_ATTRIBUTES, 0) \
    X(TOP_K,                  "topk",                   1, TOP_K_ATTRIBUTES, 0) \
    X(CALL,                   "call",            VARIADIC, 0, TRAIT_CONTROL) \
    /* A call. After the fusion pass, each one is a kernel. */ \
    X(FUSION,                 "fusion",          VARIADIC, 0, TRAIT_CONTROL) \
    /* Graphs: condition, then body. Both take the operands as parameters. */ \
    X(WHILE,                  "while",           VARIADIC, 0, TRAIT_CONTROL) \
    /* A pred (graphs: true, false) or an s32, then the arguments of each graph in turn. */ \
    X(CONDITIONAL,            "conditional",     VARIADIC, 0, TRAIT_CONTROL) \
    /* See ir/custom_call.h. It has no graphs. */ \
    X(CUSTOM_CALL,            "custom-call",     VARIADIC, CUSTOM_CALL_ATTRIBUTES, TRAIT_CONTROL) \
    /* The rest are fusee's own: passes make them, and the reader takes them back. */ \
    /* a * b + c, rounded once, in f32 or f64. */ \
    X(FMA,                    "fma",                    3, 0, TRAIT_ELEMENTWISE) \
    /* On s32 words: the sum of the products of their two s16 halves, or of s8 bytes by u8 bytes. */ \
    X(DOT_HALVES,             "dot-halves",             2, 0, TRAIT_ELEMENTWISE) \
    X(DOT_BYTES,              "dot-bytes",              2, 0, TRAIT_ELEMENTWISE) \
    /* a * b in f32, each first rounded to tf32, with ties away from zero. */ \
    X(MULTIPLY_TF32,          "multiply-tf32",          2, 0, TRAIT_ELEMENTWISE) \
    /* a * b in f32 or f64. The third operand does not vary along the sum that reads this op, and promises */ \
    /* that the sum's terms from that position on are not needed. */ \
    X(MULTIPLY_UNTIL,         "multiply-until",         3, 0, TRAIT_ELEMENTWISE) \
    /* Sliding windows as a view, of twice the operand's rank r: */ \
    /* result[p0..pr-1, t0..tr-1] = operand[p * strides + t * dilations], never out of bounds. */ \
    X(SLIDE,                  "slide",                  1, SLIDE_ATTRIBUTES, TRAIT_MOVEMENT) \
    /* Inclusive prefixes (suffixes if reversed) under a graph for which graph_monoid holds. */ \
    X(SCAN,                   "prefix-scan",            1, SCAN_ATTRIBUTES, 0) \
    /* Operands [rows, n] give s32[rows, k]: the first k positions of each row's stable ascending order. */ \
    /* With no graph the one operand is u8, u16, u32 or u64. A graph is a comparator, as sort's. */ \
    X(ARGSORT,                "argsort",         VARIADIC, 0, 0)
// clang-format on

#define AS_OP_ENUMERATOR(name, ...) OP_##name,
typedef enum { FOR_EACH_OP(AS_OP_ENUMERATOR) OP_COUNT } Opcode;

typedef struct {
    const char *hlo_name;
    int operand_count, attribute_count;
    unsigned traits;
} OpInfo;

extern const OpInfo op_info[OP_COUNT];
