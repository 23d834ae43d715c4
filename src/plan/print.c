#include "plan/plan.h"

#include "ir/custom_call.h"

#include <inttypes.h>

typedef struct {
    const Plan *plan;
    const PairMap *inline_loops;
} StepPrinter;

static void print_steps(Steps steps, int indent, const StepPrinter *printer, FILE *stream) {
    static const char *const kinds[] = {"kernel", "argsort", "dot on cuBLASLt", "copy",
                                        "swap",   "while",   "conditional",     "custom call"};
    FOR_EACH (item, steps) {
        const Step *step = *item;
        fprintf(stream, "%*s%s", indent, "", kinds[step->kind]);
        if (step->kind == STEP_KERNEL) {
            fprintf(stream, ": ");
            kernel_print(step_kernel(printer->plan, step), indent, stream);
        } else if (step->kind == STEP_COPY || step->kind == STEP_SWAP) {
            fprintf(stream, ": %" PRId64 " bytes\n", step->buffers.items[0]->bytes);
        } else if (step->kind == STEP_CALL) {
            fprintf(stream, ": %s\n", custom_call_target(step->node));
        } else {
            fprintf(stream, pair_map_get(printer->inline_loops, step, NULL) ? ": kernels inline\n" : "\n");
        }
        FOR_EACH (block, step->blocks) {
            if (step->kind == STEP_WHILE)
                fprintf(stream, "%*s%s\n", indent + 2, "",
                        block == step->blocks.items ? "condition" : "body");
            else
                fprintf(stream, "%*sbranch %d\n", indent + 2, "", (int)(block - step->blocks.items));
            print_steps(*block, indent + 4, printer, stream);
        }
    }
}

void plan_print(const Plan *plan, const PairMap *inline_loops, FILE *stream) {
    print_steps(plan->steps, 0, &(StepPrinter){plan, inline_loops}, stream);
    FOR_EACH (buffer, plan->buffers)
        if ((*buffer)->donor)
            fprintf(stream, "result %" PRId64 " may replace parameter %" PRId64 "\n", (*buffer)->place,
                    (*buffer)->donor->place);
    fprintf(stream, "temporaries: %" PRId64 " bytes\n", plan->temporary_bytes);
}
