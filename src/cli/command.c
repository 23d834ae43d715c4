// The command line. One table of verbs and one of flags feed both the parser and the help.
#include "cli/command.h"

#include "api/back_end.h"
#include "base/integer.h"
#include "runtime/threads.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { RUN = 1, CHECK = 2, BENCH = 4, COMPILE = 8, EVERY_VERB = 15 };

typedef struct {
    unsigned bit;
    const char *name, *operands, *purpose, *details;
    bool (*perform)(const Options *options, Failure *failure);
} Verb;

static const Verb verbs[] = {
    {RUN, "run", "FILE", "Compile and run a program",
     "Results are summarised on screen unless --output is given. Arrays are logical, whatever layout the\n"
     "file names. Types that NumPy lacks travel as void elements: V2 for bf16, and V1, with the value in "
     "the\n"
     "low bits, for smaller types.",
     verb_run},
    {CHECK, "check", "FILE...", "Hold a target against a program's assertions, or the reference evaluator",
     "MLIR text may hold several tests: parts between lines of '// -----', or functions with no parameters.\n"
     "Folds no constants, verifies the graph after each pass, puts guard pages at buffer ends and poisons\n"
     "scratch memory. The last line is 'N passed, N failed'.",
     verb_check},
    {BENCH, "bench", "FILE", "Time compiling and running",
     "compile_ms is the first compile, from the parsed module to code ready to run. run_ms is the median\n"
     "of about 0.3 s of runs, and of at least three, allocation of results included. On cuda, inputs and\n"
     "results stay on the device. cuda-sim gives the counts of one run in place of run_ms.",
     verb_bench},
    {COMPILE, "compile", "FILE --emit FORM", "Print what the compiler makes of a program",
     "hlo is the optimised module, and kernels the tile programs. The reference target has only hlo, which\n"
     "is the module as it was read. The cuda target needs no GPU for this.",
     verb_compile},
};

typedef enum { INPUT, SEED, OUTPUT, JSON, EMIT, TARGET, ARCH, THREADS, CONV_LAYOUT, HELP, FLAG_COUNT } Flag;

static const struct {
    const char *name, *value;
    unsigned verbs;
    const char *purpose;
} flags[FLAG_COUNT] = {
    [INPUT] = {"input", "X.npy", RUN | CHECK | BENCH, "one for each parameter, in order, tuples flattened"},
    [SEED] = {"seed", "N", RUN | CHECK | BENCH, "seeds the random inputs used without --input (default 0)"},
    [OUTPUT] = {"output", "DIR", RUN, "write the results to DIR/0.npy, DIR/1.npy..."},
    [JSON] = {"json", "", BENCH, "print one JSON object"},
    [EMIT] = {"emit", "FORM", COMPILE, "hlo, kernels, llvm, and asm (cpu) or ptx (cuda)"},
    [TARGET] = {"target", "NAME", EVERY_VERB, "cpu (default), cuda, cuda-sim or reference"},
    [ARCH] = {"arch", "NAME", EVERY_VERB, "a GPU's: sm_80 or later (default: the device's, or sm_90)"},
    [THREADS] = {"threads", "N", EVERY_VERB, "use at most N threads (default: all that the process may use)"},
    [CONV_LAYOUT] = {"conv-layout", "HOW", EVERY_VERB,
                     "auto (default), or keep the program's layouts around convolutions"},
    [HELP] = {"help", "", EVERY_VERB, "print this help"},
};

static void print_overview(FILE *stream) {
    fputs("fusee compiles and runs tensor programs in StableHLO (MLIR text or bytecode) or HLO text.\n\n"
          "Usage: fusee COMMAND FILE [OPTION]...\n\nCommands:\n",
          stream);
    for (int at = 0; at < COUNT_OF(verbs); at++)
        fprintf(stream, "  %-8s %-17s %s\n", verbs[at].name, verbs[at].operands, verbs[at].purpose);
    fputs(
        "\nAll take --target cpu|cuda|cuda-sim|reference, --arch sm_NN, --threads N and --conv-layout keep.\n"
        "'fusee COMMAND --help' lists a command's options, and 'fusee --version' prints the version.\n",
        stream);
}

static void print_help(const Verb *verb) {
    printf("Usage: fusee %s %s [OPTION]...\n\n%s.\n\n%s\n\nOptions:\n", verb->name, verb->operands,
           verb->purpose, verb->details);
    for (int at = 0; at < FLAG_COUNT; at++)
        if (flags[at].verbs & verb->bit)
            printf("  --%s %-*s %s\n", flags[at].name, 15 - (int)strlen(flags[at].name), flags[at].value,
                   flags[at].purpose);
}

static bool parse_number(Flag flag, const char *text, uint64_t least, uint64_t most, uint64_t *number,
                         Error *error) {
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return (isdigit((unsigned char)*text) && !*end && !errno && *number >= least && *number <= most) ||
           fail(error, "--%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", flags[flag].name,
                least, most, text);
}

static bool set_flag(Options *options, Flag flag, char *value, Error *error) {
    uint64_t threads;
    switch (flag) {
    case INPUT:
        options->inputs[options->input_count++] = value;
        return true;
    case SEED:
        return parse_number(flag, value, 0, UINT64_MAX, &options->seed, error);
    case OUTPUT:
        options->output = value;
        return true;
    case EMIT:
        options->emit = value;
        return true;
    case TARGET:
        return api_choose_target(value, &options->compile, error);
    case ARCH:
        options->compile.architecture = value;
        return true;
    case CONV_LAYOUT:
        return api_choose_layouts(value, &options->compile, error);
    case THREADS:
        if (!parse_number(flag, value, 1, MAX_THREADS, &threads, error))
            return false;
        options->compile.threads = (int)threads;
        return true;
    default:
        options->json = true;
        return true;
    }
}

// `arguments` starts at the verb.
static bool perform(const Verb *verb, int count, char **arguments, Options *options, Failure *failure) {
    Error *error = &failure->error;
    if (!api_choose_layouts(NULL, &options->compile, error))
        return false;
    struct option known[FLAG_COUNT + 1] = {0};
    for (int at = 0, used = 0; at < FLAG_COUNT; at++)
        if (flags[at].verbs & verb->bit)
            known[used++] = (struct option){flags[at].name, *flags[at].value != '\0', NULL, at};
    for (int flag; (flag = getopt_long(count, arguments, ":h", known, NULL)) != -1;) {
        if (flag == HELP || flag == 'h') {
            print_help(verb);
            return true;
        }
        if (flag == ':')
            return fail(error, "%s needs a value", arguments[optind - 1]);
        if (flag == '?') {
            const char *word = isgraph(optopt) ? (char[]){'-', (char)optopt, '\0'} : arguments[optind - 1];
            return fail(error, "unknown option '%s'; see 'fusee %s --help'", word, verb->name);
        }
        if (!set_flag(options, (Flag)flag, optarg, error))
            return false;
    }
    options->files = arguments + optind;
    options->file_count = count - optind;
    if (!options->file_count || (options->file_count > 1 && verb->bit != CHECK) ||
        (verb->bit == COMPILE && !options->emit))
        return fail(error, "expected 'fusee %s %s'; see 'fusee %s --help'", verb->name, verb->operands,
                    verb->name);
    failure->file = options->files[0];
    return verb->perform(options, failure);
}

static bool dispatch(int count, char **arguments, Options *options, Failure *failure) {
    if (count < 1) {
        print_overview(stderr);
        return false;
    }
    const char *word = arguments[0];
    for (int at = 0; at < COUNT_OF(verbs); at++)
        if (strcmp(word, verbs[at].name) == 0)
            return perform(&verbs[at], count, arguments, options, failure);
    if (strcmp(word, "--version") == 0)
        printf("fusee %s\n", fusee_version());
    else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        print_overview(stdout);
    else
        return fail(&failure->error, "unknown command '%s'; see 'fusee --help'", word);
    return true;
}

void report(const Failure *failure) {
    const Error *error = &failure->error;
    if (error->position.line)
        fprintf(stderr, "%s:%d:%d: %s\n", failure->file, error->position.line, error->position.column,
                error->message);
    else
        fprintf(stderr, "%s: %s\n", failure->file, error->message);
}

int fusee_main(int argument_count, char **arguments) {
    signal(SIGXFSZ, SIG_IGN); // A file over `ulimit -f` is then a write error, and gets cleaned up.
    Failure failure = {.file = "fusee"};
    Options options = {.inputs = (char **)calloc((size_t)argument_count + 1, sizeof(char *)),
                       .compile.back_end = &cpu_back_end};
    bool succeeded = options.inputs ? dispatch(argument_count - 1, arguments + 1, &options, &failure)
                                    : fail(&failure.error, "out of memory");
    free((void *)options.inputs);
    if (succeeded && (fflush(stdout) != 0 || ferror(stdout))) {
        failure.file = "fusee";
        succeeded = fail(&failure.error, "cannot write to standard output: %m");
    }
    if (!succeeded && failure.error.failed)
        report(&failure);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
