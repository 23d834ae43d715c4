// The simulator under libcuda's own names, so that tests reach the cuda target's path from dlopen on.
#include "sim/simulator.h"

#define AS_EXPORT(field, symbol, parameters)                                                                 \
    __attribute__((used)) static __typeof__(((Driver *)0)->field) find_##field(void) {                       \
        return simulator_driver()->field;                                                                    \
    }                                                                                                        \
    __attribute__((visibility("default"), ifunc("find_" #field))) int symbol parameters;
FOR_EACH_DRIVER_FUNCTION(AS_EXPORT)
