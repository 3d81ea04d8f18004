#include "base/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

const void *module_symbol(const char *file, const char *symbol, bool is_global, const char **why) {
    static const char in_this_library;
    Dl_info library;
    const char *self = dladdr(&in_this_library, &library) ? library.dli_fname : "";
    const char *slash = strrchr(self, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - self) : 0, self, file);
    void *handle = dlopen(path, RTLD_NOW | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
    const void *found = handle ? dlsym(handle, symbol) : NULL;
    *why = found ? NULL : dlerror();
    return found;
}
