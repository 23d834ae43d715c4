// Turns the plan into launches, and compiles each distinct kernel once.
#include "gpu/compile.h"

#include "base/integer.h"
#include "codegen/batches.h"
#include "cuda/blas.h"
#include "gpu/control.h"
#include "gpu/sort.h"
#include "gpu/work.h"

#include <string.h>

enum { SORT_KERNEL_SIZE = 200 };

typedef struct {
    const Step *step; // The first to use it.
    int variant;      // Of a sort.
    const char *name;
    bool pauses; // Of a loop.
} Function;

typedef struct {
    Arena *arena;
    Plan plan;
    LIST(Function) functions;
    LIST(int) sizes;
    PairMap numbers;       // Of functions: by a kernel's graph, a sort's node or a control step.
    int64_t scratch_bytes; // For sorts and pausing loops, in a slot after the plan's.
    int product_count;
    int loop_depth; // Of the loops that the host drives.
    Batches batches;
} Build;

typedef LIST(GpuStep) StepList;

// Beyond what any block may have, shared memory is asked for at the launch.
static int dynamic_shared_bytes(const Plan *plan, const Step *step) {
    int64_t bytes = step->kind == STEP_KERNEL ? step_kernel(plan, step)->shared_bytes : 0;
    return bytes > GPU_SHARED_BYTES ? (int)bytes : 0;
}

// Returns the number of the first of `count` variants.
static int function_for(Build *build, const void *key, const Step *step, int count, int size) {
    static const char *const kinds[] = {[STEP_KERNEL] = "kernel",
                                        [STEP_ARGSORT] = "sort",
                                        [STEP_WHILE] = "loop",
                                        [STEP_CONDITIONAL] = "choice"};
    const int *known = pair_map_get(&build->numbers, key, NULL);
    if (known)
        return *known;
    int first = build->functions.count;
    pair_map_set(build->arena, &build->numbers, key, NULL, COPY_ARRAY(build->arena, int, &first, 1));
    for (int variant = 0; variant < count; variant++) {
        char name[32];
        int length = snprintf(name, sizeof name, "%s_%d", kinds[step->kind], first + variant);
        PUSH(build->arena, &build->functions,
             (Function){step, variant, COPY_ARRAY(build->arena, char, name, length + 1), false});
        PUSH(build->arena, &build->sizes, size);
    }
    return first;
}

// With room for one more slot.
static GpuStep step_on_buffers(Build *build, GpuStepKind kind, Buffers buffers) {
    int32_t *slots = NEW_ARRAY(build->arena, int32_t, buffers.count + 1);
    for (int at = 0; at < buffers.count; at++)
        slots[at] = buffers.items[at]->slot;
    slots[buffers.count] = build->plan.buffers.count;
    return (GpuStep){.kind = kind, .slot_count = buffers.count, .slots = slots};
}

static void add_sort(Build *build, const Step *step, StepList *list) {
    SortPlan sort = plan_sort(build->arena, step->node);
    int first = function_for(build, step->node, step, sort.variant_count, SORT_KERNEL_SIZE);
    build->scratch_bytes = larger(build->scratch_bytes, sort.scratch_bytes);
    FOR_EACH (launch, sort.launches) {
        GpuStep made = step_on_buffers(build, GPU_STEP_LAUNCH, step->buffers);
        made.slot_count++;
        made.function = first + launch->variant;
        made.blocks = launch->blocks;
        made.number_count = launch->numbers.count;
        made.numbers = launch->numbers.values;
        PUSH(build->arena, list, made);
    }
}

static void describe_blas(Build *build, const Node *dot, GpuStep *step) {
    static const BlasType types[TYPE_COUNT] = {
        [TYPE_F32] = BLAS_F32, [TYPE_F64] = BLAS_F64, [TYPE_F16] = BLAS_F16,
        [TYPE_S8] = BLAS_S8,   [TYPE_S32] = BLAS_S32, [TYPE_BF16] = BLAS_BF16};
    int64_t left_summed = attribute_value(dot, DOT_LEFT_CONTRACTING);
    const int64_t numbers[BLAS_NUMBERS] = {[BLAS_BATCH] = dot->shape.sizes[0],
                                           [BLAS_ROWS] = dot->shape.sizes[1],
                                           [BLAS_COLUMNS] = dot->shape.sizes[2],
                                           [BLAS_TERMS] = dot->operands[0]->shape.sizes[left_summed],
                                           [BLAS_LEFT_IS_TRANSPOSED] = left_summed == 1,
                                           [BLAS_RIGHT_IS_TRANSPOSED] =
                                               attribute_value(dot, DOT_RIGHT_CONTRACTING) == 2,
                                           [BLAS_FACTOR_TYPE] = types[dot->operands[0]->shape.type],
                                           [BLAS_RESULT_TYPE] = types[dot->shape.type],
                                           [BLAS_SUM_TYPE] = types[type_for_arithmetic(dot->shape.type)],
                                           [BLAS_ROUNDS_TO_TF32] = node_rounds_factors(dot) != FACTORS_EXACT};
    step->function = build->product_count++;
    step->number_count = BLAS_NUMBERS;
    step->numbers = COPY_ARRAY(build->arena, int64_t, numbers, BLAS_NUMBERS);
}

static GpuStep device_control(Build *build, const Step *step) {
    LoopBuffers used = loop_buffers(build->arena, step);
    Buffers buffers = {0};
    FOR_EACH (item, used.list)
        PUSH(build->arena, &buffers, (Buffer *)(*item)->buffer);
    GpuStep made = step_on_buffers(build, GPU_STEP_LAUNCH, buffers);
    made.function = function_for(build, step, step, 1, device_control_size(&build->plan, step));
    made.blocks = 1;
    // A pause makes the host wait, which is not worth it on every turn of an outer loop.
    if (build->loop_depth || !may_run_long(step))
        return made;
    build->functions.items[made.function].pauses = true;
    build->scratch_bytes = larger(build->scratch_bytes, sizeof(int32_t));
    const int32_t *flag = &made.slots[made.slot_count++];
    GpuSteps *lists = NEW_ARRAY(build->arena, GpuSteps, 2);
    lists[0] = (GpuSteps){1, COPY_ARRAY(build->arena, GpuStep, &made, 1)};
    return (GpuStep){.kind = GPU_STEP_WHILE, .slot_count = 1, .slots = flag, .list_count = 2, .lists = lists};
}

static GpuSteps translate_steps(Build *build, Steps steps);

static GpuStep translate_step(Build *build, const Step *step) {
    static const GpuStepKind kinds[] = {
        [STEP_KERNEL] = GPU_STEP_LAUNCH, [STEP_BLAS] = GPU_STEP_BLAS,
        [STEP_COPY] = GPU_STEP_COPY,     [STEP_SWAP] = GPU_STEP_SWAP,
        [STEP_WHILE] = GPU_STEP_WHILE,   [STEP_CONDITIONAL] = GPU_STEP_CONDITIONAL,
        [STEP_CALL] = GPU_STEP_CALL};
    if (stays_on_device(&build->plan, step))
        return device_control(build, step);
    GpuStep made = step_on_buffers(build, kinds[step->kind], step->buffers);
    if (step->kind == STEP_KERNEL) {
        const Kernel *kernel = step_kernel(&build->plan, step);
        made.function = function_for(build, kernel->graph, step, 1, kernel->size);
        made.blocks = kernel->blocks;
    } else if (step->kind == STEP_BLAS) {
        describe_blas(build, step->node, &made);
    } else if (step->kind == STEP_CALL) {
        made.function = step->call;
        made.number_count = 1;
        made.numbers = integers_copy(build->arena, INTEGERS(step->node->operand_count)).values;
    }
    if (step->kind == STEP_WHILE && step_trips(step) >= 0) {
        made.kind = GPU_STEP_REPEAT;
        made.number_count = 1;
        made.numbers = integers_copy(build->arena, INTEGERS(step_trips(step))).values;
    }
    build->loop_depth += step->kind == STEP_WHILE;
    GpuSteps *lists = NEW_ARRAY(build->arena, GpuSteps, step->blocks.count);
    for (made.lists = lists; made.list_count < step->blocks.count; made.list_count++)
        if (made.kind != GPU_STEP_REPEAT || made.list_count)
            lists[made.list_count] = translate_steps(build, step->blocks.items[made.list_count]);
    build->loop_depth -= step->kind == STEP_WHILE;
    return made;
}

static GpuSteps translate_steps(Build *build, Steps steps) {
    StepList list = {0};
    FOR_EACH (step, steps) {
        if ((*step)->kind == STEP_ARGSORT) {
            add_sort(build, *step, &list);
        } else {
            GpuStep made = translate_step(build, *step);
            PUSH(build->arena, &list, made);
        }
    }
    return (GpuSteps){list.count, list.items};
}

static LLVMValueRef find_parameter(void *state, Emitter *emitter, int number) {
    (void)state;
    return kernel_parameter(emitter, number).llvm;
}

static void emit_kernel(Unit *unit, const char *name, const Plan *plan, const Kernel *kernel) {
    const Graph *graph = kernel->graph;
    int read_only = pair_map_get(&plan->overwriting, kernel, NULL) ? 0 : graph->parameter_count;
    Emitter emitter = kernel_open(unit, name, graph->parameter_count + graph->result_count, 0, read_only);
    Arrays arrays = {.find = find_parameter,
                     .local =
                         kernel->shared_bytes ? shared_memory(&emitter, kernel->shared_bytes).llvm : NULL};
    emit_block(&emitter, kernel, arrays, block_number(&emitter));
    emitter_close(&emitter, NULL);
}

static LLVMValueRef emit_numbered(void *state, Unit *unit, int number) {
    const Build *build = state;
    const Function *function = &build->functions.items[number];
    if (function->step->kind == STEP_KERNEL)
        emit_kernel(unit, function->name, &build->plan, step_kernel(&build->plan, function->step));
    else if (function->step->kind == STEP_ARGSORT)
        emit_sort_kernel(unit, function->name, function->step->node, function->variant);
    else
        emit_device_control(unit, function->name, &build->plan, function->step, function->pauses);
    return NULL;
}

static bool list_launches(Module *module, const Target *target, Build *build, GpuSteps *steps, Error *error) {
    *build = (Build){.arena = &module->arena};
    if (!plan_program(module, target, &build->plan, error))
        return false;
    *steps = translate_steps(build, build->plan.steps);
    return arena_has_room(build->arena, error);
}

static bool compile_functions(Build *build, Compilation compilation, Error *error) {
    compilation.function_count = build->functions.count;
    compilation.sizes = build->sizes.items;
    compilation.emit = emit_numbered;
    compilation.state = build;
    return compile_batches(build->arena, &compilation, &build->batches, error);
}

static bool fill_program(Build *build, GpuProgram *program, Error *error) {
    const Plan *plan = &build->plan;
    const char **modules = NEW_ARRAY(build->arena, const char *, build->batches.count);
    GpuFunction *functions = NEW_ARRAY(build->arena, GpuFunction, build->functions.count);
    FOR_EACH (batch, build->batches) {
        size_t length = LLVMGetBufferSize(batch->output);
        char *text = arena_try_allocate(build->arena, length + 1, error);
        if (!text)
            return false;
        FOR_EACH (number, batch->functions)
            functions[*number] =
                (GpuFunction){program->module_count, build->functions.items[*number].name,
                              dynamic_shared_bytes(plan, build->functions.items[*number].step)};
        modules[program->module_count++] = memcpy(text, LLVMGetBufferStart(batch->output), length);
    }
    Slot *slots = NEW_ARRAY(build->arena, Slot, plan->buffers.count + 1);
    char *constants = arena_try_allocate(build->arena, (size_t)plan->constant_bytes, error);
    if (!constants)
        return false;
    plan_fill_slots(plan, slots, constants);
    slots[plan->buffers.count] =
        (Slot){.kind = SLOT_TEMPORARY, .bytes = build->scratch_bytes, .place = plan->temporary_bytes};
    program->function_count = build->functions.count;
    program->product_count = build->product_count;
    program->slot_count = plan->buffers.count + 1;
    program->modules = modules;
    program->functions = functions;
    program->slots = slots;
    program->constants = constants;
    program->calls = plan->calls.items;
    program->call_bytes = plan->calls.count * (int64_t)sizeof(int64_t);
    program->constant_bytes = plan->constant_bytes;
    program->temporary_bytes = plan->temporary_bytes + build->scratch_bytes;
    return true;
}

const GpuProgram *gpu_compile(Module *module, const Target *target, int threads, Error *error) {
    GpuProgram *program = NEW(&module->arena, GpuProgram);
    Build build;
    bool succeeded =
        list_launches(module, target, &build, &program->steps, error) &&
        compile_functions(
            &build, (Compilation){.target = target, .form = OUTPUT_ASSEMBLY, .threads = threads}, error) &&
        fill_program(&build, program, error);
    batches_release(&build.batches);
    return succeeded ? program : NULL;
}

bool gpu_print(Module *module, const Target *target, GpuText form, FILE *stream, Error *error) {
    Build build;
    Compilation compilation = {.target = target,
                               .form = form == GPU_TEXT_LLVM ? OUTPUT_LLVM : OUTPUT_ASSEMBLY,
                               .is_one_module = true};
    if (!list_launches(module, target, &build, &(GpuSteps){0}, error))
        return false;
    if (form == GPU_TEXT_KERNELS)
        plan_print(&build.plan, &build.numbers, stream);
    else if (compile_functions(&build, compilation, error))
        batches_write(&build.batches, stream);
    batches_release(&build.batches);
    return !error->failed;
}
