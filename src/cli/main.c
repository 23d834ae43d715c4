// The executable. All its work is in the library.
#include "cli/command.h"

int main(int argument_count, char **arguments) {
    return fusee_main(argument_count, arguments);
}
