// From the op model to the IR: the module, its functions, and the walk over a region's ops.
//
// Functions are imported when first called, so one that nothing calls may hold anything. Every op's results
// are held against its declared types, and every node is verified or built from verified parts.
#include "mlir/importer.h"

#include "base/integer.h"
#include "mlir/bytecode.h"
#include "mlir/text.h"

#include <string.h>

enum { FREE_PARTS = 1 << 22, PARTS_PER_BYTE = 4, LONGEST_NAME = 1024 };

typedef struct {
    Text name;
    const MlirOp *op;
    const Graph *graph;
    int height;
    bool is_open;
} Function;

// ---- Ops

static Binding *tuple_of_operands(Importer *importer, const MlirOp *op) {
    Binding *tuple = NEW(importer->scratch, Binding);
    tuple->items = NEW_ARRAY(importer->scratch, Binding *, op->operands.count);
    FOR_EACH (operand, op->operands)
        tuple->items[tuple->item_count++] = (*operand)->binding;
    return tuple;
}

// Comparing with the declared type also bounds how deep a tuple can be.
static bool has_type(Importer *importer, const MlirOp *op, const Binding *binding, const MlirType *type) {
    if (!binding || !spend_parts(importer, op, 1))
        return false;
    if (binding->node)
        return (type->kind == MLIR_TYPE_TENSOR || type->kind == MLIR_TYPE_TOKEN) &&
               shapes_equal(binding->node->shape, shape_of_type(type));
    if (type->kind != MLIR_TYPE_TUPLE || type->items.count != binding->item_count)
        return false;
    for (int at = 0; at < binding->item_count; at++)
        if (!has_type(importer, op, binding->items[at], type->items.items[at]))
            return false;
    return true;
}

static bool import_tuple_op(Importer *importer, const MlirOp *op) {
    Binding *binding = tuple_of_operands(importer, op);
    if (!text_is(op->name, "tuple")) {
        const Binding *tuple = binding->item_count == 1 ? binding->items[0] : NULL;
        int64_t index;
        if (!tuple || !mlir_integer(mlir_find(op->attributes, "index"), &index) || index < 0 ||
            index >= tuple->item_count)
            return refuse_op(importer, op, "needs one tuple, and an index within it");
        binding = tuple->items[index];
    }
    if (op->results.count != 1 || !has_type(importer, op, binding, op->results.items[0]->type))
        return refuse_op(importer, op, "does not give the type that it declares");
    op->results.items[0]->binding = binding;
    return true;
}

// On one device, Shardy's ops and the casts around them change nothing. Their types are not looked at.
static bool import_sharding_op(Importer *importer, const MlirOp *op) {
    const MlirOp *source = op;
    if (op->regions.count) {
        const MlirRegion *body = op->regions.items;
        if (body->arguments.count != op->operands.count)
            return refuse_op(importer, op, "needs an operand for each argument of its region");
        for (int at = 0; at < op->operands.count; at++)
            body->arguments.items[at]->binding = op->operands.items[at]->binding;
        if (!import_ops(importer, op, body, &(NodeList){0}))
            return false;
        source = body->ops.items[body->ops.count - 1];
    }
    if (op->results.count && op->results.count != source->operands.count)
        return refuse_op(importer, op, "is not supported unless it gives a result for each operand");
    for (int at = 0; at < op->results.count; at++)
        op->results.items[at]->binding = source->operands.items[at]->binding;
    return true;
}

static bool bind_results(Step *step, Node *outcome) {
    if (node_result_count(outcome) != step->results.count)
        return REFUSE(step, "gives %d results, but declares %d", node_result_count(outcome),
                      step->results.count);
    Node **nodes = NEW_ARRAY(step->importer->scratch, Node *, step->results.count);
    for (int at = 0; at < step->results.count; at++) {
        nodes[at] = build_result(step->builder, outcome, at);
        if (!shapes_equal(nodes[at]->shape, step->results.items[at]))
            return REFUSE(step, "gives %s, but declares %s", shape_text(nodes[at]->shape).text,
                          shape_text(step->results.items[at]).text);
    }
    Node *const *next = nodes;
    FOR_EACH (result, step->op->results)
        bind_value(step->importer, *result, &next);
    return true;
}

static bool import_any_op(Importer *importer, const MlirOp *op) {
    if (text_is(op->name, "tuple") || text_is(op->name, "get_tuple_element"))
        return import_tuple_op(importer, op);
    if (is_of_dialect(op->name, "sdy") || text_is(op->name, "unrealized_conversion_cast"))
        return import_sharding_op(importer, op);
    Step step = {importer, &importer->scope->builder, .op = op};
    step.builder->position = op->position;
    TypeList arrays = {0};
    FOR_EACH (result, op->results)
        if (!flatten_type(importer, op, (*result)->type, &arrays))
            return false;
    FOR_EACH (array, arrays)
        PUSH(importer->scratch, &step.results, shape_of_type(*array));
    Node *outcome = flatten_operands(importer, op, &step.operands) ? import_op(&step) : NULL;
    return outcome && !importer->error->failed && bind_results(&step, outcome);
}

static bool refuse_depth(Importer *importer, const MlirOp *op) {
    return fail_at(importer->error, op->position, "calls and regions nest over %d deep", MAX_CALL_DEPTH);
}

bool import_ops(Importer *importer, const MlirOp *owner, const MlirRegion *region, NodeList *results) {
    const MlirOp *last = region->ops.count ? region->ops.items[region->ops.count - 1] : NULL;
    if (!last || (!text_is(last->name, "return") && !text_is(last->name, "sdy.return")))
        return refuse_op(importer, owner, "needs a body that ends in a return");
    if (++importer->depth > MAX_CALL_DEPTH)
        return refuse_depth(importer, owner);
    for (int at = 0; at < region->ops.count - 1; at++) {
        const MlirOp *op = region->ops.items[at];
        if (!arena_has_room(importer->scratch, importer->error) || !import_any_op(importer, op)) {
            add_origin(importer->error, op->position.origin); // Ops inside JAX's own functions have none.
            return false;
        }
    }
    importer->depth--;
    return (importer->scope->height < MAX_CALL_DEPTH || refuse_depth(importer, owner)) &&
           flatten_operands(importer, last, results);
}

// ---- Functions

static bool function_is_named(const void *entry, const void *key) {
    Text left = ((const Function *)entry)->name, right = *(const Text *)key;
    return left.length == right.length && memcmp(left.start, right.start, left.length) == 0;
}

static uint64_t hash_name(Text name) {
    return hash_bytes(0, name.start, name.length);
}

static Function *find_function(const Importer *importer, Text name) {
    return table_find(&importer->functions, hash_name(name), function_is_named, &name);
}

static Text string_of(const MlirAttribute *attribute) {
    return attribute && attribute->kind == MLIR_STRING && attribute->text.length ? attribute->text
                                                                                 : (Text){"", 0};
}

static const MlirType *function_type(const MlirOp *function) {
    const MlirAttribute *type = mlir_find(function->attributes, "function_type");
    return type && type->kind == MLIR_TYPE && type->type->kind == MLIR_TYPE_FUNCTION ? type->type : NULL;
}

static bool check_returned(Importer *importer, const MlirOp *function) {
    const MlirRegion *body = function->regions.items;
    const MlirOp *last = body->ops.items[body->ops.count - 1];
    const MlirType *type = function_type(function);
    if (!type || type->input_count != body->arguments.count ||
        type->items.count - type->input_count != last->operands.count)
        return refuse_op(importer, function, "needs a type that counts its arguments and its results");
    for (int at = 0; at < last->operands.count; at++) {
        const MlirType *declared = type->items.items[type->input_count + at];
        if (!has_type(importer, last, last->operands.items[at]->binding, declared))
            return flatten_type(importer, function, declared, &(TypeList){0}) &&
                   refuse_op(importer, last, "does not give result %d the type that its function declares",
                             at);
    }
    return true;
}

static const Graph *build_function(Importer *importer, Function *function) {
    const MlirOp *op = function->op;
    if (function->graph)
        return function->graph;
    if (function->is_open || op->regions.count != 1 || !op->regions.items->ops.count)
        return refuse_op(importer, op, "'%.*s' %s, which is not supported", TEXT_ARGUMENTS(function->name),
                         function->is_open ? "calls itself" : "has no body");
    function->is_open = true;
    NodeList results = {0};
    Scope *scope = import_region(importer, op, op->regions.items, NULL, (NodeList){0}, &results);
    if (!scope || !check_returned(importer, op))
        return NULL;
    function->height = scope->height + 1;
    function->graph = builder_finish(&scope->builder, results.count, results.items);
    return function->graph;
}

const Graph *import_function(Step *step, const MlirAttribute *symbol) {
    Importer *importer = step->importer;
    Text name = string_of(symbol);
    Function *function =
        spend_parts(importer, step->op, (int64_t)name.length / 256) ? find_function(importer, name) : NULL;
    if (!function)
        return REFUSE(step, "needs the function '%.*s', which is not defined", TEXT_ARGUMENTS(name));
    const Graph *graph = build_function(importer, function);
    importer->scope->height = (int)larger(importer->scope->height, function->height);
    return graph;
}

// ---- The module

static Function *list_functions(Importer *importer, const MlirOp *module, TestChoice *test) {
    Function *only = NULL, *only_public = NULL, *chosen_test = NULL;
    int public_count = 0, test_count = 0;
    FOR_EACH (op, module->regions.items->ops) {
        if (!text_is((*op)->name, "func"))
            continue;
        Text name = string_of(mlir_find((*op)->attributes, "sym_name"));
        if (find_function(importer, name))
            return refuse_op(importer, *op, "'%.*s' is defined twice", TEXT_ARGUMENTS(name));
        only = NEW(importer->scratch, Function);
        *only = (Function){name, .op = *op};
        table_insert(importer->scratch, &importer->functions, hash_name(name), only);
        bool is_public = !text_is(string_of(mlir_find((*op)->attributes, "sym_visibility")), "private");
        if (is_public && !public_count++)
            only_public = only;
        const MlirType *type = function_type(*op);
        if (test && is_public && type && !type->input_count && test_count++ == test->number)
            chosen_test = only;
        if (!arena_has_room(importer->scratch, importer->error))
            return NULL;
    }
    Function *entry = find_function(importer, (Text){"main", 4});
    if (!entry && chosen_test) {
        test->count = test_count;
        return chosen_test;
    }
    if (entry || public_count == 1 || importer->functions.count == 1)
        return entry ? entry : only_public ? only_public : only;
    return refuse_op(importer, module, "needs a function 'main', or else one public function, found %d",
                     public_count);
}

static const char *lasting_name(Importer *importer, Text name) {
    size_t length = (size_t)smaller((int64_t)name.length, LONGEST_NAME);
    return length ? memcpy(arena_allocate(&importer->module->arena, length + 1), name.start, length) : NULL;
}

// A word such as "auto" leaves the choice to fusee. Row-major counts down to 0: "{2,1,0}".
static bool is_plain_layout(Text layout) {
    Scanner scanner =
        scanner_open(layout.start, (size_t)smaller((int64_t)layout.length, LONGEST_NAME), &(Error){0});
    if (!accept_mark(&scanner, '{') || accept_mark(&scanner, '}'))
        return true;
    int64_t major, minor;
    if (!scan_integer(&scanner, &minor))
        return false;
    for (; accept_mark(&scanner, ','); minor = major)
        if (!scan_integer(&scanner, &major) || minor <= 0 || major != minor - 1)
            return false;
    return minor == 0 && accept_mark(&scanner, '}');
}

static Port read_port(Importer *importer, const MlirAttribute *all, int index) {
    Port port = {.aliased_result = -1};
    if (!all || index >= all->entries.count)
        return port;
    MlirEntries attributes = all->entries.items[index].value->entries;
    int64_t result, is_donor;
    if (mlir_integer(mlir_find(attributes, "tf.aliasing_output"), &result) && result >= 0 &&
        result < importer->module->entry->result_count)
        port.aliased_result = (int)result;
    port.may_donate = port.aliased_result >= 0 ||
                      (mlir_integer(mlir_find(attributes, "jax.buffer_donor"), &is_donor) && is_donor);
    port.memory_kind = lasting_name(importer, string_of(mlir_find(attributes, "mhlo.memory_kind")));
    Text layout = string_of(mlir_find(attributes, "mhlo.layout_mode"));
    port.layout = is_plain_layout(layout) ? NULL : lasting_name(importer, layout);
    return port;
}

static const Port *read_ports(Importer *importer, const MlirOp *function, bool are_results) {
    const MlirType *type = function_type(function);
    const MlirRegion *body = function->regions.items;
    const MlirAttribute *attributes =
        mlir_find(function->attributes, are_results ? "res_attrs" : "arg_attrs");
    const Graph *graph = importer->module->entry;
    Port *ports =
        NEW_ARRAY(&importer->module->arena, Port, are_results ? graph->result_count : graph->parameter_count);
    TypeList arrays = {0};
    for (int at = 0; at < (are_results ? type->items.count - type->input_count : type->input_count); at++) {
        int first = arrays.count;
        flatten_type(importer, function,
                     are_results ? type->items.items[type->input_count + at]
                                 : body->arguments.items[at]->type,
                     &arrays);
        if (!arena_has_room(&importer->module->arena, importer->error) || importer->error->failed)
            break;
        Port port = read_port(importer, attributes, at);
        for (int array = first; array < arrays.count; array++) {
            ports[array] = port;
            ports[array].is_token = arrays.items[array]->kind == MLIR_TYPE_TOKEN;
        }
    }
    return ports;
}

static bool import_module(Importer *importer, const MlirOp *module, TestChoice *test, Signature *signature) {
    if (!text_is(module->name, "module") || module->regions.count != 1)
        return refuse_op(importer, module, "cannot stand at the top: a module with one region must");
    static const char *const counts[] = {"mhlo.num_partitions", "mhlo.num_replicas"};
    for (int at = 0; at < COUNT_OF(counts); at++) {
        int64_t count;
        if (mlir_integer(mlir_find(module->attributes, counts[at]), &count) && count > 1)
            return fail_at(importer->error, module->position,
                           "programs for several devices are not supported: %s is %lld", counts[at],
                           (long long)count);
    }
    const char *name = lasting_name(importer, string_of(mlir_find(module->attributes, "sym_name")));
    if (name)
        importer->module->name = name;
    Function *entry = list_functions(importer, module, test);
    importer->module->entry = entry ? build_function(importer, entry) : NULL;
    if (!entry || !importer->module->entry)
        return false;
    signature->parameters = read_ports(importer, entry->op, false);
    signature->results = read_ports(importer, entry->op, true);
    int count = importer->module->entry->parameter_count;
    bool *donated = NEW_ARRAY(&importer->module->arena, bool, count);
    for (int at = 0; at < count; at++)
        donated[at] = signature->parameters[at].may_donate;
    importer->module->donated = donated;
    return !importer->error->failed;
}

// Texts are told apart by their first token.
bool mlir_is_format_of(const char *input, size_t length) {
    static const char *const first_words[] = {"module", "builtin.module", "func.func"};
    if (mlir_is_bytecode(input, length))
        return true;
    Scanner scanner = scanner_open(input, length, &(Error){0});
    Text word = peek_word(&scanner);
    return word.length ? text_find(word, first_words, COUNT_OF(first_words)) >= 0
                       : peek(&scanner) && strchr("#!\"", peek(&scanner));
}

static bool is_divider(Text line) {
    while (line.length && strchr(" \t\r\n", line.start[line.length - 1]))
        line.length--;
    return text_is(line, "// -----");
}

static bool is_blank(const char *start, const char *end) {
    return scanner_open(start, (size_t)(end - start), &(Error){0}).at == end;
}

// A part with nothing but comments joins its neighbour.
Text mlir_take_part(Text *rest, int *lines) {
    const char *start = rest->start, *end = start + rest->length, *at = start;
    if (mlir_is_bytecode(start, rest->length) || !mlir_is_format_of(start, rest->length))
        at = end;
    for (const char *first = scanner_open(start, rest->length, &(Error){0}).at; at < end;) {
        const char *line = at, *newline = memchr(at, '\n', (size_t)(end - at));
        at = newline ? newline + 1 : end;
        ++*lines;
        if (line > first && is_divider((Text){line, (size_t)(at - line)})) {
            at = is_blank(at, end) ? end : at;
            break;
        }
    }
    *rest = (Text){at, (size_t)(end - at)};
    return (Text){start, (size_t)(at - start)};
}

bool mlir_read(Module *module, const char *input, size_t length, Signature *signature, Error *error) {
    return mlir_read_test(module, input, length, NULL, signature, error);
}

bool mlir_read_test(Module *module, const char *input, size_t length, TestChoice *test, Signature *signature,
                    Error *error) {
    Arena scratch = {0};
    if (!arena_open(&scratch, error))
        return false;
    const MlirOp *top = (mlir_is_bytecode(input, length) ? mlir_parse_bytecode : mlir_parse_text)(
        &scratch, module, input, length, error);
    Importer importer = {module, &scratch, error,
                         .parts_left = FREE_PARTS + PARTS_PER_BYTE * (int64_t)length};
    bool is_read = top && import_module(&importer, top, test, signature);
    arena_release(&scratch);
    return is_read;
}
