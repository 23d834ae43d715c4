// The HLO printer. Its output is standard HLO, but for fusee's own ops, and reads back as the same graph,
// with bitcasts added around a custom call that has layouts or complex numbers.
//
// A value is named by its op and its position, and a computation by its place in the text, so equal graphs
// print alike. HLO gives a loop's or a branch's computation one parameter: the printer packs the IR's
// several into a tuple. A graph that is used both packed and unpacked is printed once each way.
#include "formats/hlo.h"

#include "formats/hlo_syntax.h"
#include "ir/custom_call.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    FILE *stream;
    Arena scratch;
    PairMap names; // By graph, and whether its parameters are packed.
    PairMap calls; // By node.
    int graph_count;
} Printer;

// ---- Constants

static void print_float(FILE *stream, ElementType type, uint64_t bits) {
    double value = bits_to_double(type, bits);
    const TypeInfo *info = &type_info[type];
    if (!isfinite(value)) {
        fprintf(stream, "%s%s", signbit(value) ? "-" : "", isnan(value) ? "nan" : "inf");
        uint64_t mask = ((uint64_t)1 << info->mantissa_bits) - 1;
        if (isnan(value) && info->specials == SPECIALS_IEEE && (bits & mask) != mask / 2 + 1)
            fprintf(stream, "(0x%" PRIx64 ")", bits & mask);
        return;
    }
    char text[32];
    int digits = type == TYPE_F64 ? 15 : 6;
    do
        snprintf(text, sizeof text, "%.*g", digits++, value);
    while (digits <= 17 && bits_from_double(type, strtod(text, NULL)) != bits);
    fputs(strcmp(text, "-0") == 0 ? "-0.0" : text, stream); // XLA would take -0 for an integer.
}

static void print_element(FILE *stream, ElementType type, const void *data, int64_t index) {
    if (type_is_complex(type)) {
        for (int part = 0; part < 2; part++) {
            fputs(part ? ", " : "(", stream);
            print_element(stream, type_real_part(type), data, 2 * index + part);
        }
        fputc(')', stream);
        return;
    }
    uint64_t bits = load_bits(type, data, index);
    if (type_is_float(type))
        print_float(stream, type, bits);
    else if (type == TYPE_PRED)
        fputs(bits ? "true" : "false", stream);
    else if (type_is_signed(type))
        fprintf(stream, "%" PRId64, bits_to_integer(type, bits));
    else
        fprintf(stream, "%" PRIu64, bits);
}

static void print_block(FILE *stream, const Node *constant, int dimension, int64_t block) {
    Shape shape = constant->shape;
    if (dimension == shape.rank) {
        print_element(stream, shape.type, constant->data, block);
        return;
    }
    fputc('{', stream);
    if (!dimension && shape.sizes[0] && !shape_elements(shape)) // It could take any number of empty braces.
        fputs("...", stream);
    else
        for (int64_t at = 0; at < shape.sizes[dimension]; at++) {
            fputs(at ? ", " : "", stream);
            print_block(stream, constant, dimension + 1, block * shape.sizes[dimension] + at);
        }
    fputc('}', stream);
}

// ---- Attributes

static bool takes_tuple(const Node *node, const Graph *graph) {
    return (node->opcode == OP_WHILE || node->opcode == OP_CONDITIONAL) && graph->parameter_count != 1;
}

static const char *graph_name(const Printer *printer, const Node *user, int used) {
    const Graph *graph = user->graphs[used];
    return pair_map_get(&printer->names, graph, takes_tuple(user, graph) ? graph : NULL);
}

static void print_list(FILE *stream, Integers list) {
    fputc('{', stream);
    for (int at = 0; at < list.count; at++)
        fprintf(stream, "%s%" PRId64, at ? "," : "", list.values[at]);
    fputc('}', stream);
}

static bool holds_only(const Integers *lists, int count, int64_t value) {
    for (int list = 0; list < count; list++)
        for (int at = 0; at < lists[list].count; at++)
            if (lists[list].values[at] != value)
                return false;
    return true;
}

static void print_crossed(FILE *stream, const Integers *lists, int width) {
    for (int at = 0; at < lists[0].count; at++)
        for (int list = 0; list < width; list++)
            fprintf(stream, "%s%" PRId64, list ? "_" : at ? "x" : "", lists[list].values[at]);
}

static void print_slice(FILE *stream, const Integers *lists) {
    fputc('{', stream);
    for (int at = 0; at < lists[0].count; at++) {
        fprintf(stream, "%s[%" PRId64 ":%" PRId64, at ? ", " : "", lists[SLICE_STARTS].values[at],
                lists[SLICE_LIMITS].values[at]);
        if (lists[SLICE_STRIDES].values[at] != 1)
            fprintf(stream, ":%" PRId64, lists[SLICE_STRIDES].values[at]);
        fputc(']', stream);
    }
    fputc('}', stream);
}

static void print_window(FILE *stream, const Integers *lists) {
    fputc('{', stream);
    for (const WindowField *field = window_fields; field < window_fields + WINDOW_FIELDS; field++) {
        if (holds_only(&lists[field->slot], field->width, field->fallback))
            continue;
        fprintf(stream, "%s%s=", field == window_fields ? "" : " ", field->name);
        print_crossed(stream, &lists[field->slot], field->width);
    }
    fputc('}', stream);
}

static void print_labels(FILE *stream, const Integers *lists) {
    static const char *const before[] = {"", "_", "->"};
    for (int list = 0; list < 3; list++) {
        fputs(before[list], stream);
        for (int at = 0; at < lists[list].count; at++) {
            int label = integers_find(lists[list], at);
            fputc(label == 0 || label == 1 ? label_letters[list][label] : '0' + label - 2, stream);
        }
    }
}

static bool is_spelled(const Node *node, const AttributeSyntax *syntax) {
    if (node->opcode == OP_CONDITIONAL)
        return (syntax->form == FORM_GRAPH) == (node->operands[0]->shape.type == TYPE_PRED);
    if (syntax->is_required || syntax->form == FORM_EVERY_AXIS)
        return true;
    if (syntax->form == FORM_GRAPH)
        return syntax->slot < node->graph_count;
    return form_is_single(syntax->form) ? attribute_value(node, syntax->slot) != syntax->fallback
                                        : node->attributes[syntax->slot].count > 0;
}

static void print_form(const Printer *printer, const Node *node, const AttributeSyntax *syntax) {
    FILE *stream = printer->stream;
    const Integers *lists = node->attributes;
    IntegerBuffer axes = {0};
    switch (syntax->form) {
    case FORM_LIST:
        print_list(stream, lists[syntax->slot]);
        break;
    case FORM_NUMBER:
        fprintf(stream, "%" PRId64, attribute_value(node, syntax->slot));
        break;
    case FORM_FLAG:
        fputs(attribute_value(node, syntax->slot) ? "true" : "false", stream);
        break;
    case FORM_DIRECTION:
        fputs(direction_names[attribute_value(node, syntax->slot)], stream);
        break;
    case FORM_ORDER:
        fputs("TOTALORDER", stream);
        break;
    case FORM_SLICE:
        print_slice(stream, lists);
        break;
    case FORM_PADDING:
        print_crossed(stream, lists, holds_only(&lists[PAD_INTERIOR], 1, 0) ? 2 : PAD_ATTRIBUTES);
        break;
    case FORM_WINDOW:
        print_window(stream, lists);
        break;
    case FORM_LABELS:
        print_labels(stream, &lists[syntax->slot]);
        break;
    case FORM_GRAPH:
        fputs(graph_name(printer, node, syntax->slot), stream);
        break;
    case FORM_BRANCHES:
        for (int at = 0; at < node->graph_count; at++)
            fprintf(stream, "%s%s", at ? ", " : "{", graph_name(printer, node, at));
        fputc('}', stream);
        break;
    case FORM_RESULT_SIZES:
        print_list(stream, shape_sizes(node->shape));
        break;
    case FORM_LAST_SIZE:
        fprintf(stream, "%" PRId64, node->results[0].sizes[node->results[0].rank - 1]);
        break;
    case FORM_EVERY_AXIS:
        while (axes.count < node->shape.rank)
            append(&axes, axes.count);
        print_list(stream, integers_of(&axes));
        break;
    }
}

static void print_factor_format(FILE *stream, FactorFormat format) {
    const DotAlgorithm *algorithm = dot_algorithms;
    while (algorithm->name && algorithm->format != format)
        algorithm++;
    if (algorithm->name)
        fprintf(stream, ", algorithm=%s", algorithm->name);
    else if (format == FACTORS_EXACT)
        fputs(", operand_precision={highest,highest}", stream);
}

static void print_attributes(const Printer *printer, const Node *node) {
    if (node->opcode == OP_FUSION)
        fputs(", kind=kLoop", printer->stream);
    if (node->opcode == OP_COPY)
        fputs(", frontend_attributes={" STORED_COPY_MARK "=\"true\"}", printer->stream);
    for (const AttributeSyntax *syntax = attribute_syntax[node->opcode]; syntax->name; syntax++) {
        if (!is_spelled(node, syntax))
            continue;
        fprintf(printer->stream, ", %s=", syntax->name);
        print_form(printer, node, syntax);
    }
    if (node->opcode == OP_DOT || node->opcode == OP_CONVOLUTION)
        print_factor_format(printer->stream, node_factor_format(node));
}

// ---- Operands

static void print_names(FILE *stream, Node *const *nodes, int count) {
    for (int at = 0; at < count; at++)
        fprintf(stream, "%s%s.%d", at ? ", " : "", op_info[nodes[at]->opcode].hlo_name, nodes[at]->id);
}

static void print_tuple_shape(FILE *stream, Node *const *nodes, int count) {
    fputc('(', stream);
    for (int at = 0; at < count; at++)
        fprintf(stream, "%s%s", at ? ", " : "", shape_text(nodes[at]->shape).text);
    fputc(')', stream);
}

static void print_tuple(FILE *stream, Node *const *nodes, int count) {
    print_tuple_shape(stream, nodes, count);
    fputs(" tuple(", stream);
    print_names(stream, nodes, count);
    fputs(")\n", stream);
}

// Goes through the arguments of a loop's body or of each branch. It either defines the tuples that they
// need, on lines of their own, or lists them as operands.
static void print_packed_operands(FILE *stream, const Node *node, bool defines) {
    bool is_loop = node->opcode == OP_WHILE;
    int next = is_loop ? 0 : 1;
    if (!defines)
        print_names(stream, node->operands, next);
    for (int used = 0; used < (is_loop ? 1 : node->graph_count); used++) {
        int count = node->graphs[used]->parameter_count;
        fputs(defines || is_loop ? "" : ", ", stream);
        if (count != 1)
            fprintf(stream, defines ? "  arguments.%d.%d = " : "arguments.%d.%d", node->id, used);
        if (count != 1 && defines)
            print_tuple(stream, node->operands + next, count);
        if (count == 1 && !defines)
            print_names(stream, node->operands + next, 1);
        next += count;
    }
}

// ---- Custom calls. Bitcasts lie between the node's arrays and what the handler is told of them.

static void print_string(FILE *stream, const char *bytes, size_t length) {
    fputc('"', stream);
    for (size_t at = 0; at < length; at++) {
        bool is_plain = bytes[at] >= ' ' && bytes[at] <= '~' && bytes[at] != '"' && bytes[at] != '\\';
        fprintf(stream, is_plain ? "%c" : "\\%02X", (unsigned char)bytes[at]);
    }
    fputc('"', stream);
}

static void print_attribute_number(FILE *stream, const CallAttribute *attribute, int64_t index) {
    uint64_t bits = load_bits(attribute->type, attribute->data, index);
    double value = bits_to_double(attribute->type, bits);
    if (!type_is_float(attribute->type))
        print_element(stream, attribute->type, attribute->data, index);
    else if (isfinite(value)) // MLIR wants a point in every float.
        fprintf(stream, "%.*e", attribute->type == TYPE_F32 ? 8 : 16, value);
    else
        fprintf(stream, "0x%" PRIX64, bits);
}

static void print_call_attribute(FILE *stream, const CallAttribute *attribute) {
    const char *type = attribute_type_names[attribute->type];
    if (attribute->kind == CALL_STRING) {
        print_string(stream, attribute->data, (size_t)attribute->count);
    } else if (attribute->kind == CALL_SCALAR) {
        print_attribute_number(stream, attribute, 0);
        if (attribute->type != TYPE_PRED)
            fprintf(stream, " : %s", type);
    } else if (attribute->kind == CALL_ARRAY) {
        fputs("dense<[", stream);
        for (int64_t at = 0; at < attribute->count; at++) {
            fputs(at ? ", " : "", stream);
            print_attribute_number(stream, attribute, at);
        }
        fprintf(stream, "]> : tensor<%" PRId64 "x%s>", attribute->count, type);
    } else {
        const CallAttribute *entries = attribute->data;
        fputc('{', stream);
        for (int64_t at = 0; at < attribute->count; at++) {
            fputs(at ? ", " : "", stream);
            print_string(stream, entries[at].name, strlen(entries[at].name));
            fputs(" = ", stream);
            print_call_attribute(stream, &entries[at]);
        }
        fputc('}', stream);
    }
}

static bool needs_bitcast(const CallArray *array, Shape stored) {
    return array->layout.count || !shapes_equal(array->shape, stored);
}

static void print_call_array(FILE *stream, const CallArray *array) {
    fputs(array->is_token ? "token[]" : shape_text(array->shape).text, stream);
    if (array->layout.count)
        print_list(stream, array->layout);
}

static void print_call_arrays(FILE *stream, const CallArray *arrays, int count) {
    for (int at = 0; at < count; at++) {
        fputs(at ? ", " : "", stream);
        print_call_array(stream, &arrays[at]);
    }
}

static void print_call(FILE *stream, const Node *node, const CustomCall *call) {
    fputs(node->results ? "(" : "", stream);
    print_call_arrays(stream, call->results, call->result_count);
    fputs(node->results ? ") custom-call(" : " custom-call(", stream);
    for (int at = 0; at < node->operand_count; at++) {
        bool is_cast = needs_bitcast(&call->operands[at], node->operands[at]->shape);
        fputs(at ? ", " : "", stream);
        print_call_arrays(stream, &call->operands[at], is_cast);
        fputs(is_cast ? " bitcast(" : "", stream);
        print_names(stream, &node->operands[at], 1);
        fputs(is_cast ? ")" : "", stream);
    }
    fputs("), custom_call_target=", stream);
    print_string(stream, call->target, strlen(call->target));
    fputs(", operand_layout_constraints={", stream);
    print_call_arrays(stream, call->operands, call->operand_count);
    fputs(node_has_effects(node) ? "}, custom_call_has_side_effect=true" : "}", stream);
    int aliases = 0;
    for (int at = 0; at < call->result_count; at++)
        if (call->results[at].is_aliased) {
            fputs(aliases++ ? ", " : ", output_to_operand_aliasing={", stream);
            fprintf(stream, node->results ? "{%d}" : "{}", at);
            fprintf(stream, ": (%d, {})", call->results[at].operand);
        }
    fputs(aliases ? "}" : "", stream);
    fputs(call->configuration.kind == CALL_DICTIONARY ? ", api_version=API_VERSION_TYPED_FFI" : "", stream);
    fputs(", backend_config=", stream);
    print_call_attribute(stream, &call->configuration);
}

// A custom call, or one of its results.
static void print_call_value(Printer *printer, const char *prefix, Node *node) {
    FILE *stream = printer->stream;
    const Node *maker = node->opcode == OP_RESULT ? node->operands[0] : node;
    if (node == maker) {
        CustomCall described = custom_call_of(&printer->scratch, node->attributes[CUSTOM_CALL_RECORD].values);
        pair_map_set(&printer->scratch, &printer->calls, node, NULL,
                     COPY_ARRAY(&printer->scratch, CustomCall, &described, 1));
    }
    const CustomCall *call = pair_map_get(&printer->calls, maker, NULL);
    int number = node == maker ? 0 : (int)attribute_value(node, RESULT_NUMBER);
    bool is_cast = !node->results && needs_bitcast(&call->results[number], node->shape);
    fputs(is_cast ? "  laid-out." : prefix, stream);
    print_names(stream, &node, 1);
    fputs(" = ", stream);
    if (node == maker) {
        print_call(stream, node, call);
    } else {
        print_call_array(stream, &call->results[number]);
        fprintf(stream, " get-tuple-element(custom-call.%d), index=%d", maker->id, number);
    }
    const char *name = op_info[node->opcode].hlo_name;
    if (is_cast)
        fprintf(stream, "\n%s%s.%d = %s bitcast(laid-out.%s.%d)", prefix, name, node->id,
                shape_text(node->shape).text, name, node->id);
    fputc('\n', stream);
}

// ---- Graphs

static void print_node(Printer *printer, const Graph *graph, Node *node, bool is_packed) {
    FILE *stream = printer->stream;
    bool packs = node->opcode == OP_WHILE || node->opcode == OP_CONDITIONAL;
    if (packs)
        print_packed_operands(stream, node, true);
    const char *prefix = graph->result_count == 1 && graph->results[0] == node ? "  ROOT " : "  ";
    if ((node->opcode == OP_RESULT ? node->operands[0] : node)->opcode == OP_CUSTOM_CALL) {
        print_call_value(printer, prefix, node);
        return;
    }
    fputs(prefix, stream);
    print_names(stream, &node, 1);
    fputs(node->results ? " = (" : " = ", stream);
    for (int at = 0; at < node_result_count(node); at++)
        fprintf(stream, "%s%s", at ? ", " : "", shape_text(node_result_shape(node, at)).text);
    if (node->opcode == OP_PARAMETER) {
        fprintf(stream, is_packed ? " get-tuple-element(parameters), index=%d\n" : " parameter(%d)\n",
                node->id);
        return;
    }
    fprintf(stream, "%s %s(", node->results ? ")" : "", op_info[node->opcode].hlo_name);
    if (node->opcode == OP_CONSTANT)
        print_block(stream, node, 0, 0);
    else if (packs)
        print_packed_operands(stream, node, false);
    else
        print_names(stream, node->operands, node->operand_count);
    fputc(')', stream);
    print_attributes(printer, node);
    fputc('\n', stream);
}

// Prints the graphs that it uses first. The entry has no user.
static void print_graph(Printer *printer, const Graph *graph, const Node *user) {
    FILE *stream = printer->stream;
    for (int at = 0; at < graph->node_count; at++)
        for (int used = 0; used < graph->nodes[at]->graph_count; used++)
            if (!graph_name(printer, graph->nodes[at], used))
                print_graph(printer, graph->nodes[at]->graphs[used], graph->nodes[at]);

    bool is_packed = user && takes_tuple(user, graph);
    char name[32] = "ENTRY main";
    if (user)
        snprintf(name, sizeof name, "computation.%d", printer->graph_count++);
    pair_map_set(&printer->scratch, &printer->names, graph, is_packed ? graph : NULL,
                 arena_copy(&printer->scratch, name, sizeof name));
    fprintf(stream, "\n%s {\n", name);
    if (is_packed) {
        fputs("  parameters = ", stream);
        print_tuple_shape(stream, graph->nodes, graph->parameter_count);
        fputs(" parameter(0)\n", stream);
    }
    for (int at = 0; at < graph->node_count; at++)
        print_node(printer, graph, graph->nodes[at], is_packed);
    if (graph->result_count != 1) {
        fputs("  ROOT results = ", stream);
        print_tuple(stream, graph->results, graph->result_count);
    }
    fputs("}\n", stream);
}

// Characters that a name cannot hold become underscores.
static void print_module_name(FILE *stream, const char *name) {
    static const char allowed[] = "0123456789.-_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    fputs(!name || !*name || strchr("0123456789.-", *name) ? "HloModule _" : "HloModule ", stream);
    for (; name && *name; name++)
        fputc(strchr(allowed, *name) ? *name : '_', stream);
    fputc('\n', stream);
}

bool hlo_print(const Module *module, FILE *stream, Error *error) {
    Printer printer = {.stream = stream};
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return fail(error, "out of memory");
    locale_t previous = uselocale(c_locale); // For this thread alone.
    bool is_open = arena_open(&printer.scratch, error);
    if (is_open) {
        print_module_name(stream, module->name);
        print_graph(&printer, module->entry, NULL);
    }
    bool is_printed =
        is_open && ((fflush(stream) == 0 && !ferror(stream)) || fail(error, "cannot write: %m"));
    arena_release(&printer.scratch);
    uselocale(previous);
    freelocale(c_locale);
    return is_printed;
}
