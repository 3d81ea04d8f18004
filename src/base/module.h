/* Optional parts that lie beside this library, and are loaded on request. None is ever unloaded. */
#ifndef TILERUN_BASE_MODULE_H
#define TILERUN_BASE_MODULE_H

#include <stdbool.h>

/* After NULL, `*why` is the loader's message. A global module lends its symbols to later ones. */
const void *module_symbol(const char *file, const char *symbol, bool is_global, const char **why);

#endif
