// Multiplies a matrix by a vector through the C API. An argument, if any, names the target.
#include <fusee.h>
#include <string.h>

static const char program[] =
    "ENTRY main {\n"
    "  matrix = f32[2,3] parameter(0)\n"
    "  vector = f32[3] parameter(1)\n"
    "  ROOT product = f32[2] dot(matrix, vector), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
    "}\n";

int main(int argument_count, char **arguments) {
    const char *target = argument_count > 1 ? arguments[1] : "cpu";
    const float matrix[2][3] = {{1, 2, 3}, {4, 5, 6}}, vector[3] = {1, 10, 100};
    float product[2];

    FuseeError error;
    FuseeModule *module = fusee_module_read(program, strlen(program), &error);
    FuseeExecutable *executable = module ? fusee_compile(module, target, 0, &error) : NULL;
    bool ran =
        executable && fusee_run(executable, (const void *[]){matrix, vector}, (void *[]){product}, &error);
    if (ran)
        printf("%g %g\n", product[0], product[1]);
    else
        fprintf(stderr, "%d:%d: %s\n", error.line, error.column, error.message);

    fusee_executable_release(executable);
    fusee_module_release(module);
    return ran ? 0 : 1;
}
