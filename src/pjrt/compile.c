// Compiling, serialising and loading executables. Compiling writes an archive and then loads it, so an entry
// of JAX's persistent cache, which is that archive behind a seal, loads by the very same path.
#include "api/host_state.h"
#include "base/integer.h"
#include "pjrt/plugin.h"
#include "runtime/memory.h"
#include "runtime/stack.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct {
    char version[sizeof((Client *)NULL)->version];
    uint64_t checksum; // Of the archive.
} Seal;

enum { FIELD_TYPE, FIELD_IS_TOKEN, FIELD_IS_DONATED, FIELD_MEMORY_KIND, FIELDS };

static int find_memory_kind(const Client *client, const char *name, Error *error) {
    for (int kind = 0; name && kind < client->memory_count; kind++)
        if (strcmp(name, memory_kinds[kind]) == 0)
            return kind;
    if (name)
        fail(error, "the memory kind '%s' is not supported on %s", name, client->options.back_end->name);
    return 0;
}

static void save_argument(Archive *archive, const Client *client, Shape shape, Port port, bool is_donated) {
    if (port.layout)
        fail(archive->error, "the layout %s is not supported: arrays are row-major", port.layout);
    const int32_t fields[FIELDS] = {[FIELD_TYPE] = shape.type,
                                    [FIELD_IS_TOKEN] = port.is_token,
                                    [FIELD_IS_DONATED] = is_donated,
                                    [FIELD_MEMORY_KIND] =
                                        find_memory_kind(client, port.memory_kind, archive->error)};
    archive_add(archive, fields, sizeof fields);
    ARCHIVE_ADD(archive, shape.sizes, shape.rank);
}

static Argument read_argument(const char **cursor) {
    const int32_t *fields = archive_next(cursor, NULL);
    Argument argument = {{.type = (ElementType)fields[FIELD_TYPE]},
                         fields[FIELD_IS_TOKEN],
                         fields[FIELD_IS_DONATED],
                         fields[FIELD_MEMORY_KIND],
                         .donor = -1};
    argument.shape.sizes = archive_next_array(cursor, sizeof(int64_t), &argument.shape.rank);
    return argument;
}

typedef struct {
    Client *client;
    const char *source; // NULL if the archive is already written.
    size_t source_bytes;
    Archive archive;
    Executable *executable;
    Error error;
} Job;

static bool save_description(Job *job, const FuseeModule *module) {
    Archive *archive = &job->archive;
    const Graph *entry = module->source.entry;
    const bool *donated = module->source.donated;
    archive_add_number(archive, entry->parameter_count);
    archive_add_number(archive, entry->result_count);
    for (int at = 0; at < entry->parameter_count; at++)
        save_argument(archive, job->client, entry->nodes[at]->shape, module->signature.parameters[at],
                      donated && donated[at]);
    for (int at = 0; at < entry->result_count; at++)
        save_argument(archive, job->client, entry->results[at]->shape, module->signature.results[at], false);
    char fingerprint[17];
    uint64_t seed = XXH3_64bits(job->client->version, sizeof job->client->version);
    snprintf(fingerprint, sizeof fingerprint, "%016" PRIx64,
             (uint64_t)XXH3_64bits_withSeed(job->source, job->source_bytes, seed));
    archive_add_text(archive, fingerprint);
    archive_add_text(archive, module->source.name ? module->source.name : "main");
    return archive_add(archive, job->source, (int64_t)job->source_bytes) != NULL;
}

static bool write_archive(Job *job) {
    FuseeModule *module = api_read(job->source, job->source_bytes, &job->error);
    bool written = module && save_description(job, module) &&
                   api_compile_to_archive(module, job->client->options, &job->archive, &job->error);
    fusee_module_release(module);
    return written;
}

// Takes the archive on success.
static Executable *load_archive(Client *client, Archive archive, Error *error) {
    const char *cursor = archive.bytes;
    int parameters = (int)archive_next_number(&cursor), results = (int)archive_next_number(&cursor);
    Executable *executable = malloc(sizeof *executable + (size_t)(parameters + results) * sizeof(Argument));
    if (!executable) {
        fail(error, "out of memory");
        return NULL;
    }
    *executable = (Executable){.references = 1,
                               .client = client,
                               .archive = archive.bytes,
                               .archive_bytes = archive.size,
                               .parameter_count = parameters,
                               .result_count = results};
    for (int at = 0; at < parameters + results; at++)
        executable->arguments[at] = read_argument(&cursor);
    executable->fingerprint = archive_next(&cursor, NULL);
    executable->name = archive_next(&cursor, NULL);
    executable->source = archive_next(&cursor, &executable->source_bytes);
    executable->program = api_load(&cursor, client->options, error);
    if (!executable->program || !executable_prepare_answers(executable)) {
        fail(error, "out of memory"); // Unless it has failed already.
        fusee_executable_release(executable->program);
        free(executable);
        return NULL;
    }
    Footprint footprint = executable->program->footprint;
    for (const Slot *slot = footprint.slots; slot < footprint.slots + footprint.slot_count; slot++)
        if (slot->kind == SLOT_RESULT && slot->has_donor)
            executable->arguments[parameters + slot->place].donor = slot->donor;
    return executable;
}

void executable_release(Executable *executable) {
    if (!executable || --executable->references > 0)
        return;
    fusee_executable_release(executable->program);
    memory_release(executable->archive);
    free(executable->answers);
    free(executable);
}

static void *do_job(void *state) {
    Job *job = state;
    HostState host = set_host_state_aside();
    job->archive.error = &job->error;
    if (!job->source || write_archive(job))
        job->executable = load_archive(job->client, job->archive, &job->error);
    restore_host_state(host);
    return NULL;
}

// The readers' limits on nesting suit the usual stack, but jaxlib may compile on a thread with 2 MiB.
static Failure *finish_job(Job *job, Executable **answer) {
    if (!call_with_full_stack(do_job, job))
        fail(&job->error, "out of memory: cannot start a thread to compile on");
    if (!job->executable)
        memory_release(job->archive.bytes);
    *answer = job->executable;
    return failure_from(&job->error);
}

typedef QUESTION(const HostProgram *program; const char *options; size_t option_bytes;
                 Executable * executable;) Compile;

// The options are XLA's flags, and a count of devices that the program states too.
static Failure *compile(Compile *call) {
    const HostProgram *program = call->program;
    if (program->format_length != strlen("mlir") ||
        memcmp(program->format, "mlir", program->format_length) != 0)
        return refuse(STATUS_UNIMPLEMENTED, "the program format '%.*s' is not supported",
                      (int)program->format_length, program->format);
    Job job = {call->subject, program->code ? program->code : "", .source_bytes = program->code_bytes};
    return finish_job(&job, &call->executable);
}

static Failure *serialise(BytesQuestion *call) {
    const Executable *executable = call->subject;
    size_t bytes = (size_t)executable->archive_bytes;
    Seal *seal = malloc(sizeof *seal + bytes);
    if (!seal)
        return out_of_memory();
    memcpy(seal->version, executable->client->version, sizeof seal->version);
    seal->checksum = XXH3_64bits(memcpy(seal + 1, executable->archive, bytes), bytes);
    *call = (BytesQuestion){call->header, call->subject, (char *)seal, sizeof *seal + bytes, seal, free};
    return NULL;
}

typedef QUESTION(const char *bytes; size_t count; Executable * executable;) Deserialise;

static Failure *deserialise(Deserialise *call) {
    Job job = {.client = call->subject};
    Seal seal = {0};
    if (call->count > sizeof seal)
        memcpy(&seal, call->bytes, sizeof seal);
    if (memcmp(seal.version, job.client->version, sizeof seal.version) != 0)
        return refuse(STATUS_INVALID_ARGUMENT, "the serialised executable is damaged, or was not made by %s",
                      job.client->version);
    const char *archive = call->bytes + sizeof seal;
    size_t bytes = call->count - sizeof seal;
    if (XXH3_64bits(archive, bytes) != seal.checksum)
        return refuse(STATUS_INVALID_ARGUMENT, "the serialised executable is damaged: its checksum is wrong");
    job.archive = (Archive){memory_allocate((int64_t)bytes, &job.error), .size = (int64_t)bytes};
    if (!job.archive.bytes)
        return failure_from(&job.error);
    memcpy(job.archive.bytes, archive, bytes);
    return finish_job(&job, &call->executable);
}

const Entry compile_entries[] = {ENTRY(20, compile), ENTRY(49, serialise), ENTRY(56, deserialise), {0}};
