/* The product is linked as it ships. The linker's --wrap sends its calls of a few functions here instead, so it has no
 * code for the simulation's sake. CMakeLists.txt finds those functions by the lines that start with REPLACE. */
#pragma once

/* Heads the definition that stands in for `name`, which must have the declared type. It may call real_NAME. */
#define REPLACE(type, name, ...)                                                                                       \
    __typeof__(name) real_##name __asm__("__real_" #name);                                                             \
    __typeof__(name) simulated_##name __asm__("__wrap_" #name);                                                        \
    type simulated_##name(__VA_ARGS__)
