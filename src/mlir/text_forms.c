// The pretty forms of ops, as a table of patterns.
//
// A pattern gives what stands between an op's name and its attribute dictionary, as words apart by spaces:
//   %       an operand            $name   the value of that attribute
//   %*      any number of them    ~       a bracketed group, which is skipped
//   ^       a region, perhaps with its arguments before it
//   &       what the row's function reads
//   [[ ]]   what may be left out. It is, if its leading literal words are not next.
// Any other word stands for itself. An op with no row has operands alone.
#include "mlir/text_parser.h"

#include "base/integer.h"

#include <stdio.h>
#include <string.h>

// How the results follow from a plain list of types after the colon. "(...) -> ..." may stand there too.
typedef enum {
    RESULT_IS_LAST,
    RESULTS_ARE_ALL,
    RESULTS_ARE_NONE,
    ENDS_WITH_ATTRIBUTES, // There is no colon.
    ENDS_WITH_PATTERN,    // Nor a dictionary.
} Ending;

typedef struct {
    const char *name, *pattern;
    Ending ending;
    bool (*parse)(Parser *parser, MlirOp *op);
} Form;

static bool parse_named(Parser *parser, MlirOp *op, const char *name) {
    const MlirAttribute *value = parse_bare_attribute(parser);
    add_entry(parser, &op->attributes, name, value);
    return value;
}

static bool parse_optional_entries(Parser *parser, MlirEntries *entries) {
    return peek(&parser->scanner) != '{' || parse_entries(parser, entries);
}

static bool parse_op_entries(Parser *parser, MlirOp *op) {
    return parse_optional_entries(parser, &op->attributes);
}

static bool parse_announced_entries(Parser *parser, MlirOp *op) {
    return !accept_keyword(parser, "attributes") || parse_entries(parser, &op->attributes);
}

static bool parse_constant(Parser *parser, MlirOp *op) {
    if (peek(&parser->scanner) == '(')
        return parse_generic_form(parser, op);
    if (!parse_op_entries(parser, op))
        return false;
    Scanner start = parser->scanner;
    const MlirAttribute *value = parse_attribute(parser);
    if (!value || value->kind != MLIR_TENSOR)
        return fail_expecting(&start, "a dense tensor");
    add_entry(parser, &op->attributes, "value", value);
    add_results(parser, op, 1, &value->type);
    return true;
}

// [start:limit, start:limit:stride]
static bool parse_slice_ranges(Parser *parser, MlirOp *op) {
    Scanner *scanner = &parser->scanner;
    IntegerBuffer starts = {0}, limits = {0}, strides = {0};
    if (expect_mark(scanner, '['))
        FOR_ITEMS (parser, ']') {
            int64_t start, limit, stride = 1;
            if (starts.count == MAX_RANK)
                return fail_at(parser->error, op->position, "this slice's rank is over the limit of %d",
                               MAX_RANK);
            if (!scan_integer(scanner, &start) || !expect_mark(scanner, ':') ||
                !scan_integer(scanner, &limit) ||
                (accept_mark(scanner, ':') && !scan_integer(scanner, &stride)))
                return false;
            append(&starts, start);
            append(&limits, limit);
            append(&strides, stride);
        }
    add_entry(parser, &op->attributes, "start_indices", list_attribute(parser, integers_of(&starts)));
    add_entry(parser, &op->attributes, "limit_indices", list_attribute(parser, integers_of(&limits)));
    add_entry(parser, &op->attributes, "strides", list_attribute(parser, integers_of(&strides)));
    return !parser->error->failed;
}

// e8m23
static bool parse_float_format(Parser *parser, MlirOp *op) {
    Scanner *scanner = &parser->scanner;
    int64_t exponent, mantissa;
    if (!expect_mark(scanner, 'e') || !scan_integer(scanner, &exponent) || !expect_mark(scanner, 'm') ||
        !scan_integer(scanner, &mantissa))
        return false;
    add_entry(parser, &op->attributes, "exponent_bits", integer_attribute(parser, exponent));
    add_entry(parser, &op->attributes, "mantissa_bits", integer_attribute(parser, mantissa));
    return true;
}

// LAYOUTS, window = {stride = [1], pad = [[0, 0]]}
static bool parse_convolution(Parser *parser, MlirOp *op) {
    static const char *const keys[] = {"stride", "pad", "lhs_dilate", "rhs_dilate", "reverse"};
    static const char *const names[] = {"window_strides", "padding", "lhs_dilation", "rhs_dilation",
                                        "window_reversal"};
    Scanner *scanner = &parser->scanner;
    if (parse_convolution_layouts(parser, &op->attributes) && expect_mark(scanner, ',') &&
        expect_keyword(parser, "window") && expect_mark(scanner, '=') && expect_mark(scanner, '{'))
        FOR_ITEMS (parser, '}') {
            if (peek(scanner) == '}') // A last comma is allowed here.
                return expect_mark(scanner, '}');
            int key = text_find(peek_identifier(parser), keys, COUNT_OF(keys));
            if (key < 0)
                return fail_expecting(scanner, "stride, pad, lhs_dilate, rhs_dilate or reverse");
            if (accept_keyword(parser, keys[key]) && expect_mark(scanner, '='))
                parse_named(parser, op, names[key]);
        }
    return !parser->error->failed;
}

// The region that "applies NAME" stands for.
static void add_reducer(Parser *parser, MlirOp *reduce, Text name) {
    const MlirType *type = reduce->operands.items[1]->type;
    MlirOp *apply = NEW(parser->scratch, MlirOp), *finish = NEW(parser->scratch, MlirOp);
    *apply = (MlirOp){.name = mlir_normal_name(name), .position = reduce->position};
    *finish = (MlirOp){.name = {"return", sizeof "return" - 1}, .position = reduce->position};
    MlirRegion region = {0};
    for (int at = 0; at < 2; at++) {
        PUSH(parser->scratch, &region.arguments, new_value(parser, type));
        PUSH(parser->scratch, &apply->operands, region.arguments.items[at]);
    }
    add_results(parser, apply, 1, &type);
    PUSH(parser->scratch, &finish->operands, apply->results.items[0]);
    PUSH(parser->scratch, &region.ops, apply);
    PUSH(parser->scratch, &region.ops, finish);
    PUSH(parser->scratch, &reduce->regions, region);
}

// reducer(%a: T, %b: T) (%c: U, %d: U) { ... } takes a, c, b, d.
static bool parse_reducer(Parser *parser, MlirOp *op) {
    Arguments pairs = {0}, arguments = {0};
    if (!expect_keyword(parser, "reducer"))
        return false;
    for (int count = 2; peek(&parser->scanner) == '('; count += 2) {
        Scanner start = parser->scanner;
        if (!parse_arguments(parser, &pairs) || pairs.count != count)
            return fail_expecting(&start, "a pair of arguments");
    }
    for (int side = 0; side < 2; side++)
        for (int at = side; at < pairs.count; at += 2)
            PUSH(parser->scratch, &arguments, pairs.items[at]);
    return parse_region(parser, op, arguments);
}

// (%x init: %y), ... [applies NAME] across dimensions = [0] : TYPES [reducer ...]
static bool parse_reduce(Parser *parser, MlirOp *op) {
    Scanner *scanner = &parser->scanner;
    MlirOp initial = {0};
    do {
        if (!expect_mark(scanner, '(') || !parse_operand(parser, op) || !expect_keyword(parser, "init") ||
            !expect_mark(scanner, ':') || !parse_operand(parser, &initial) || !expect_mark(scanner, ')'))
            return false;
    } while (accept_mark(scanner, ',') || peek(scanner) == '(');
    FOR_EACH (value, initial.operands)
        PUSH(parser->scratch, &op->operands, *value);
    Text applied = {0};
    if (op->operands.count == 2 && accept_keyword(parser, "applies")) {
        if (!parse_identifier(parser, "an op", &applied))
            return false;
        add_reducer(parser, op, applied);
    }
    return expect_keyword(parser, "across") && expect_keyword(parser, "dimensions") &&
           expect_mark(scanner, '=') && parse_named(parser, op, "dimensions") &&
           parse_op_entries(parser, op) && expect_mark(scanner, ':') && parse_signature(parser, op) &&
           (applied.length || parse_reducer(parser, op));
}

// (%argument = %operand, ...) : TYPES cond { ... } do { ... }
static bool parse_while(Parser *parser, MlirOp *op) {
    Scanner *scanner = &parser->scanner;
    Arguments arguments = {0};
    MlirTypes types = {0};
    if (expect_mark(scanner, '('))
        FOR_ITEMS (parser, ')') {
            Argument argument = {.position = scanner_position(scanner)};
            if (!parse_name(parser, '%', &argument.name) || !expect_mark(scanner, '=') ||
                !parse_operand(parser, op))
                return false;
            argument.type = op->operands.items[arguments.count]->type;
            PUSH(parser->scratch, &arguments, argument);
        }
    if (parser->error->failed ||
        (arguments.count && !(expect_mark(scanner, ':') && parse_type_list(parser, &types))))
        return false;
    add_results(parser, op, types.count, types.items);
    return check_operand_types(parser, op, types) && parse_announced_entries(parser, op) &&
           expect_keyword(parser, "cond") && parse_region(parser, op, arguments) &&
           expect_keyword(parser, "do") && parse_region(parser, op, arguments);
}

// A function's parameters or results, in parentheses, each perhaps with a name and attributes.
static bool parse_ports(Parser *parser, MlirOp *op, const char *name, MlirTypes *types,
                        Arguments *arguments) {
    MlirAttribute *list = new_attribute(parser, (MlirAttribute){.kind = MLIR_LIST});
    add_entry(parser, &op->attributes, name, list);
    if (!expect_mark(&parser->scanner, '('))
        return false;
    bool are_named = arguments && peek(&parser->scanner) == '%';
    FOR_ITEMS (parser, ')') {
        MlirAttribute *attributes = new_attribute(parser, (MlirAttribute){.kind = MLIR_DICTIONARY});
        const MlirType *type = NULL;
        if (are_named && parse_argument(parser, arguments, &attributes->entries))
            type = arguments->items[arguments->count - 1].type;
        else if (!are_named && (type = parse_type(parser)) &&
                 parse_optional_entries(parser, &attributes->entries))
            parse_trailing_location(parser, NULL);
        PUSH(parser->scratch, types, type);
        add_entry(parser, &list->entries, "", attributes);
    }
    return !parser->error->failed;
}

static bool parse_function(Parser *parser, MlirOp *op) {
    Scanner *scanner = &parser->scanner;
    MlirTypes inputs = {0}, results = {0};
    Arguments arguments = {0};
    if ((peek_identifier(parser).length && !parse_named(parser, op, "sym_visibility")) ||
        (peek(scanner) != '@' && !expect_mark(scanner, '@')) || !parse_named(parser, op, "sym_name") ||
        !parse_ports(parser, op, "arg_attrs", &inputs, &arguments))
        return false;
    if (accept_prefix(scanner, "->") &&
        !(peek(scanner) == '(' ? parse_ports(parser, op, "res_attrs", &results, NULL)
                               : parse_result_types(parser, &results)))
        return false;
    MlirAttribute type = {.kind = MLIR_TYPE, .type = function_type(parser, inputs, results)};
    add_entry(parser, &op->attributes, "function_type", new_attribute(parser, type));
    if (!parse_announced_entries(parser, op))
        return false;
    if (peek(scanner) == '{')
        return parse_region(parser, op, arguments);
    PUSH(parser->scratch, &op->regions, (MlirRegion){0}); // A declaration.
    return true;
}

static bool parse_module(Parser *parser, MlirOp *op) {
    return (peek(&parser->scanner) != '@' || parse_named(parser, op, "sym_name")) &&
           parse_announced_entries(parser, op);
}

static bool parse_composite_regions(Parser *parser, MlirOp *op) {
    if (accept_mark(&parser->scanner, '('))
        FOR_ITEMS (parser, ')')
            parse_region(parser, op, (Arguments){0});
    return !parser->error->failed;
}

// clang-format off
#define ROW(op, ...) {.name = op, .pattern = __VA_ARGS__}
static const Form forms[] = {
    ROW("constant",                 "&", ENDS_WITH_PATTERN, parse_constant),
    ROW("broadcast_in_dim",         "% , dims = $broadcast_dimensions"),
    ROW("compare",                  "$comparison_direction , % , % [[ , $compare_type ]]"),
    ROW("return",                   "%*", RESULTS_ARE_NONE),
    ROW("call",                     "$callee ( %* )"),
    ROW("func",                     "&", ENDS_WITH_PATTERN, parse_function),
    ROW("module",                   "& ^", ENDS_WITH_PATTERN, parse_module),
    ROW("reduce",                   "&", ENDS_WITH_PATTERN, parse_reduce),
    ROW("while",                    "&", ENDS_WITH_PATTERN, parse_while),
    ROW("broadcast",                "% , sizes = $broadcast_sizes"),
    ROW("cholesky",                 "% [[ , lower = $lower ]]"),
    ROW("composite",                "$name %* &", RESULT_IS_LAST, parse_composite_regions),
    ROW("concatenate",              "%* , dim = $dimension"),
    ROW("convolution",              "( %* ) dim_numbers = &", RESULT_IS_LAST, parse_convolution),
    ROW("custom_call",              "$call_target_name ( %* )"),
    ROW("dot",                      "% , % [[ , precision = $precision_config ]]"),
    ROW("dot_general",              "% , % [[ , batching_dims = $lhs_batching_dimensions x $rhs_batching_dimensions ]] "
                                    ", contracting_dims = $lhs_contracting_dimensions x $rhs_contracting_dimensions "
                                    "[[ , precision = $precision_config ]] [[ , algorithm = $algorithm ]]"),
    ROW("dynamic_broadcast_in_dim", "% , % , dims = $broadcast_dimensions"),
    ROW("dynamic_iota",             "% , dim = $iota_dimension"),
    ROW("dynamic_slice",            "%* , sizes = $slice_sizes"),
    ROW("einsum",                   "% , % , config = $einsum_config"),
    ROW("fft",                      "% , type = $fft_type , length = $fft_length"),
    ROW("get_dimension_size",       "% , dim = $dimension"),
    ROW("get_tuple_element",        "% [ $index ]"),
    ROW("iota",                     "dim = $iota_dimension"),
    ROW("optimization_barrier",     "& %* [[ ( ) ]]", RESULTS_ARE_ALL, parse_op_entries),
    ROW("pad",                      "% , % , low = $edge_padding_low , high = $edge_padding_high "
                                    ", interior = $interior_padding"),
    ROW("reduce_precision",         "% , format = &", RESULT_IS_LAST, parse_float_format),
    ROW("reverse",                  "% , dims = $dimensions"),
    ROW("rng",                      "%* , distribution = $rng_distribution"),
    ROW("rng_bit_generator",        "% , algorithm = $rng_algorithm"),
    ROW("set_dimension_size",       "% , % , dim = $dimension"),
    ROW("slice",                    "% &", RESULT_IS_LAST, parse_slice_ranges),
    ROW("transpose",                "% , dims = $permutation"),
    ROW("unary_einsum",             "% , config = $einsum_config"),
    ROW("unrealized_conversion_cast", "%*"),

    ROW("chlo.constant",            "&", ENDS_WITH_PATTERN, parse_constant),
    ROW("chlo.scan",                "( %* ) inits ( %* ) dimension = $dimension & ^", RESULT_IS_LAST,
                                    parse_announced_entries),
    ROW("chlo.top_k",               "( % , k = $k [[ , is_stable = $is_stable ]] )"),

    ROW("sdy.constant",             "&", ENDS_WITH_PATTERN, parse_constant),
    ROW("sdy.data_flow_edge",       "% [[ sharding = ~ ]]"),
    ROW("sdy.manual_computation",   "( %* ) in_shardings = ~ out_shardings = ~ manual_axes = ~ ^"),
    ROW("sdy.mesh",                 "$sym_name = ~", ENDS_WITH_ATTRIBUTES),
    ROW("sdy.named_computation",    "< $name > ( %* ) [[ in_shardings = ~ ]] [[ out_shardings = ~ ]] ^"),
    ROW("sdy.propagation_barrier",  "% allowed_direction = $allowed_direction"),
    ROW("sdy.reshard",              "% ~"),
    ROW("sdy.return",               "%*", RESULTS_ARE_NONE),
    ROW("sdy.sharding_constraint",  "% ~"),
    ROW("sdy.sharding_group",       "% group_id = $group_id", RESULTS_ARE_NONE),

    ROW("check.expect_almost_eq",   "% , % [[ , tolerance = $tolerance ]]", RESULTS_ARE_NONE),
    ROW("check.expect_almost_eq_const", "% , $value [[ , tolerance = $tolerance ]]", ENDS_WITH_ATTRIBUTES),
    ROW("check.expect_close",       "% , % , max_ulp_difference = $max_ulp_difference "
                                    "[[ , min_ulp_difference = $min_ulp_difference ]]", RESULTS_ARE_NONE),
    ROW("check.expect_eq",          "% , %", RESULTS_ARE_NONE),
    ROW("check.expect_eq_const",    "% , $value", ENDS_WITH_ATTRIBUTES),
    ROW("interpreter.print",        "%", RESULTS_ARE_NONE),
    ROW("interpreter.probe",        "% , probe_id = $probe_id"),
};
// clang-format on

static bool accept_literal(Parser *parser, Text word) {
    Text next = word.length == 1 && *word.start != 'x'
                    ? (Text){parser->scanner.at, peek(&parser->scanner) != 0}
                    : peek_identifier(parser);
    if (next.length != word.length || memcmp(next.start, word.start, word.length) != 0)
        return false;
    scanner_advance(&parser->scanner, word.length);
    return true;
}

static bool parse_part(Parser *parser, MlirOp *op, const Form *form, Text word) {
    switch (*word.start) {
    case '%':
        return word.length == 1 ? parse_operand(parser, op) : parse_operands(parser, op);
    case '$':
        PUSH(parser->scratch, &op->attributes,
             (MlirEntry){{word.start + 1, word.length - 1}, parse_bare_attribute(parser)});
        return !parser->error->failed;
    case '~':
        return skip_group(parser);
    case '&':
        return form->parse(parser, op);
    default: {
        Arguments arguments = {0};
        return (peek(&parser->scanner) != '(' || parse_arguments(parser, &arguments)) &&
               parse_region(parser, op, arguments);
    }
    }
}

static bool parse_pattern(Parser *parser, MlirOp *op, const Form *form) {
    Scanner before_option = {0}; // Set while the option may yet prove absent.
    for (const char *at = form->pattern; *at; at += strspn(at, " ")) {
        Text word = {at, strcspn(at, " ")};
        at += word.length;
        if (text_is(word, "[[") || text_is(word, "]]")) {
            before_option = *word.start == '[' ? parser->scanner : (Scanner){0};
        } else if (strchr("%$~&^", *word.start)) {
            before_option.at = NULL;
            if (!parse_part(parser, op, form, word))
                return false;
        } else if (!accept_literal(parser, word)) {
            if (!before_option.at) {
                char wanted[40];
                snprintf(wanted, sizeof wanted, "'%.*s'", (int)word.length, word.start);
                return fail_expecting(&parser->scanner, wanted);
            }
            parser->scanner = before_option;
            at = strstr(at, "]]");
        }
    }
    return true;
}

static bool parse_types(Parser *parser, MlirOp *op, Ending ending) {
    Scanner *scanner = &parser->scanner;
    MlirTypes types = {0}, results = {0};
    if (ending != RESULT_IS_LAST && !op->operands.count)
        return true;
    if (!expect_mark(scanner, ':'))
        return false;
    if (peek(scanner) == '(')
        return parse_signature(parser, op);
    if (!parse_type_list(parser, &types))
        return false;
    bool states_results = accept_prefix(scanner, "->") || accept_keyword(parser, "to");
    if (states_results &&
        !(peek(scanner) == '(' ? parse_result_types(parser, &results) : parse_type_list(parser, &results)))
        return false;
    if (!states_results && ending != RESULTS_ARE_NONE)
        results = ending == RESULTS_ARE_ALL ? types
                                            : (MlirTypes){.items = &types.items[types.count - 1], .count = 1};
    add_results(parser, op, results.count, results.items);
    bool is_abridged =
        !states_results && (ending == RESULT_IS_LAST || (ending == RESULTS_ARE_NONE && types.count == 1));
    return is_abridged || check_operand_types(parser, op, types);
}

bool parse_pretty_form(Parser *parser, MlirOp *op, Text full_name) {
    static const Form operands_alone = {.pattern = "%*"};
    const Form *form = forms;
    while (form < forms + COUNT_OF(forms) && !text_is(op->name, form->name))
        form++;
    if (form == forms + COUNT_OF(forms)) {
        if (op->name.length == full_name.length && !text_holds(full_name, "chlo."))
            return fail_at(parser->error, op->position, "the op %.*s is not supported",
                           TEXT_ARGUMENTS(full_name));
        form = &operands_alone;
    }
    if (!parse_pattern(parser, op, form))
        return false;
    return form->ending == ENDS_WITH_PATTERN ||
           (parse_op_entries(parser, op) &&
            (form->ending == ENDS_WITH_ATTRIBUTES || parse_types(parser, op, form->ending)));
}
