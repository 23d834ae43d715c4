// What the host asks about an executable.
#include "base/integer.h"
#include "pjrt/plugin.h"

#include <stdlib.h>
#include <string.h>

// The host borrows these for the executable's life. Each list is by argument, and follows the struct.
typedef struct {
    NamedValue costs[3];
    const char **memory_kinds;
    size_t *memory_kind_lengths, *ranks;
    void **layouts;
    int64_t *result_sizes; // End to end.
    int *types;
} Answers;

static void fill_answers(const Executable *executable, Answers *answers) {
    Work work = executable->program->work;
    const NamedValue costs[] = {
        NAMED_VALUE("flops", VALUE_FLOAT, .real = (float)work.flops, 1),
        NAMED_VALUE("transcendentals", VALUE_FLOAT, .real = (float)work.transcendentals, 1),
        NAMED_VALUE("bytes accessed", VALUE_FLOAT, .real = (float)work.bytes, 1)};
    memcpy(answers->costs, costs, sizeof costs);
    int64_t *size = answers->result_sizes;
    for (int at = 0; at < executable->parameter_count + executable->result_count; at++) {
        const Argument *argument = &executable->arguments[at];
        int rank = argument->is_token ? 0 : argument->shape.rank;
        answers->memory_kinds[at] = memory_kinds[argument->memory_kind];
        answers->memory_kind_lengths[at] = strlen(answers->memory_kinds[at]);
        answers->ranks[at] = (size_t)rank;
        answers->layouts[at] = layout_of_rank(rank);
        answers->types[at] = argument->is_token ? HOST_TYPE_TOKEN : host_type(argument->shape.type);
        for (int dimension = 0; at >= executable->parameter_count && dimension < rank; dimension++)
            *size++ = argument->shape.sizes[dimension];
    }
}

bool executable_prepare_answers(Executable *executable) {
    size_t count = (size_t)executable->parameter_count + (size_t)executable->result_count, dimensions = 0;
    for (size_t at = (size_t)executable->parameter_count; at < count; at++)
        dimensions += (size_t)executable->arguments[at].shape.rank;
    Answers *answers = executable->answers =
        malloc(sizeof *answers + (5 * count + dimensions) * sizeof(int64_t));
    if (!answers)
        return false;
    answers->memory_kinds = (const char **)(answers + 1);
    answers->layouts = (void **)(answers->memory_kinds + count);
    answers->memory_kind_lengths = (size_t *)(answers->layouts + count);
    answers->ranks = answers->memory_kind_lengths + count;
    answers->result_sizes = (int64_t *)(answers->ranks + count);
    answers->types = (int *)(answers->result_sizes + dimensions);
    fill_answers(executable, answers);
    return true;
}

// The lists from the first parameter on, or from the first result.
static Answers answers_for(const Executable *executable, bool results, size_t *count) {
    Answers answers = *(const Answers *)executable->answers;
    int first = results ? executable->parameter_count : 0;
    *count = (size_t)(results ? executable->result_count : executable->parameter_count);
    answers.memory_kinds += first, answers.memory_kind_lengths += first;
    answers.ranks += first, answers.layouts += first, answers.types += first;
    return answers;
}

Failure *parameter_layouts(CountedListQuestion *call) {
    call->items = (const void *)answers_for(call->subject, false, &call->count).layouts;
    return NULL;
}

Failure *result_layouts(CountedListQuestion *call) {
    call->items = (const void *)answers_for(call->subject, true, &call->count).layouts;
    return NULL;
}

static Failure *answer_memory_kinds(ListsQuestion *call, bool results) {
    Answers answers = answers_for(call->subject, results, &call->count);
    call->items = (const void *)answers.memory_kinds;
    call->lengths = answers.memory_kind_lengths;
    return NULL;
}

static Failure *parameter_memory_kinds(ListsQuestion *call) {
    return answer_memory_kinds(call, false);
}

static Failure *result_memory_kinds(ListsQuestion *call) {
    return answer_memory_kinds(call, true);
}

static Failure *result_types(ListQuestion *call) {
    call->items = answers_for(call->subject, true, &call->count).types;
    return NULL;
}

static Failure *result_sizes(ListsQuestion *call) {
    Answers answers = answers_for(call->subject, true, &call->count);
    call->items = answers.result_sizes;
    call->lengths = answers.ranks;
    return NULL;
}

static Failure *result_count(SizeQuestion *call) {
    call->answer = (size_t)((Executable *)call->subject)->result_count;
    return NULL;
}

static Failure *costs(CountedListQuestion *call) {
    const Answers *answers = ((Executable *)call->subject)->answers;
    call->items = answers->costs;
    call->count = COUNT_OF(answers->costs);
    return NULL;
}

static Failure *code_bytes(SizeQuestion *call) {
    call->answer = (size_t)((Executable *)call->subject)->program->footprint.code_bytes;
    return NULL;
}

typedef struct {
    int64_t code, parameters, results, shared, temporaries; // `shared` is what results take from donors.
} Usage;
typedef QUESTION(Usage device, host; int64_t peak, total;) UsageQuestion;

static Failure *memory_usage(UsageQuestion *call) {
    const Executable *executable = call->subject;
    Footprint footprint = executable->program->footprint;
    Usage usage = {.code = footprint.code_bytes, .temporaries = footprint.temporary_bytes};
    for (int at = 0; at < executable->parameter_count + executable->result_count; at++) {
        int64_t bytes = shape_bytes(executable->arguments[at].shape);
        *(at < executable->parameter_count ? &usage.parameters : &usage.results) += bytes;
        usage.shared += executable->arguments[at].donor >= 0 ? bytes : 0;
    }
    memset(&call->device, 0, call->header.bytes - offsetof(UsageQuestion, device)); // Later fields too.
    call->device = usage;
    call->peak = call->total = usage.parameters + usage.results - usage.shared + usage.temporaries;
    return NULL;
}

typedef QUESTION(HostProgram *program;) ProgramQuestion;

// jaxlib shows only what XLA can parse, which fusee's own ops are not. So it gets the program that it gave.
// It asks twice: first for the length.
static Failure *program(ProgramQuestion *call) {
    const Executable *executable = call->subject;
    HostProgram *answer = call->program;
    if (answer->code)
        memcpy(answer->code, executable->source, (size_t)executable->source_bytes);
    *answer =
        (HostProgram){answer->header, answer->code, (size_t)executable->source_bytes, "mlir", strlen("mlir")};
    return NULL;
}

static Failure *name(ListQuestion *call) {
    return answer_text(call, ((Executable *)call->subject)->name);
}

static Failure *fingerprint(ListQuestion *call) {
    return answer_text(call, ((Executable *)call->subject)->fingerprint);
}

static Failure *one(SizeQuestion *call) {
    call->answer = 1;
    return NULL;
}

static Failure *devices(ListQuestion *call) {
    call->items = (const void *)&((Executable *)call->subject)->client->self;
    call->count = 1;
    return NULL;
}

static Failure *replicas_and_partitions(ListQuestion *call) {
    static const int first[2] = {0, 0};
    call->items = first;
    call->count = 1;
    return NULL;
}

static Failure *no_device_assignment(BytesQuestion *call) {
    *call = (BytesQuestion){call->header, call->subject, .release = free};
    return NULL;
}

static Failure *description(ObjectQuestion *call) {
    ((Executable *)call->subject)->references++;
    call->answer = call->subject;
    return NULL;
}

static Failure *destroy(Command *call) {
    executable_release(call->subject);
    return NULL;
}

// Another thread may be running it, so its memory stays until it is destroyed.
static Failure *delete_executable(Command *call) {
    ((Executable *)call->subject)->is_deleted = true;
    return NULL;
}

static Failure *is_deleted(FlagQuestion *call) {
    call->answer = ((Executable *)call->subject)->is_deleted;
    return NULL;
}

const Entry executable_entries[] = {ENTRY(40, destroy),
                                    ENTRY(41, name),
                                    ENTRY(42, one), // Replica,
                                    ENTRY(43, one), // and partition.
                                    ENTRY(44, result_count),
                                    ENTRY(45, code_bytes),
                                    ENTRY(46, costs),
                                    ENTRY(47, result_memory_kinds),
                                    ENTRY(134, parameter_memory_kinds),
                                    ENTRY(48, program),
                                    ENTRY(90, result_types),
                                    ENTRY(91, result_sizes),
                                    ENTRY(94, fingerprint),
                                    ENTRY(96, memory_usage),
                                    // Of a loaded one.
                                    ENTRY(50, destroy),
                                    ENTRY(51, description),
                                    ENTRY(52, devices),
                                    ENTRY(53, delete_executable),
                                    ENTRY(54, is_deleted),
                                    ENTRY(57, fingerprint),
                                    ENTRY(117, no_device_assignment),
                                    ENTRY(130, replicas_and_partitions),
                                    {0}};
