/* Loads a scene's shared objects. */
#include "scene.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct reason {
    char *text;
    size_t size;
} reason;

static bool refuse(reason why, const char *subject, const char *cause) {
    if (why.text)
        (void)snprintf(why.text, why.size, "%s: %s", subject, cause);
    return false;
}

/* Libraries stay loaded, since tr_scene_site() knows their file names by address. */
static tr_scene_function *find(const char *library, const char *symbol) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void *address = handle ? dlsym(handle, symbol) : NULL;
    tr_scene_function *function;
    memcpy(&function, &address, sizeof function);
    return function;
}

static bool load_orchestration(tr_scene *scene, const char *library, const char *function,
                               reason why) {
    if (!(scene->function = strdup(function)))
        return refuse(why, function, "out of memory");
    if (!(scene->entry = find(library, function)) ||
        !(scene->enter = (tr_scene_enter_function *)find(library, "tr_scene_enter")))
        return refuse(why, "the orchestration cannot be loaded", dlerror());
    scene->config = find(library, "aicpu_orchestration_config");
    return true;
}

static bool load_kernel(scene_kernel *kernel, const tr_scene_kernel *given, reason why) {
    if (!given->name || !given->library || given->func_id < 0 || (unsigned)given->core > TR_CUBE)
        return refuse(why, given->name ? given->name : "a kernel",
                      "it needs a name, a library, a core and a func_id of 0 or more");
    *kernel = (scene_kernel){given->func_id, given->core, strdup(given->name), NULL};
    if (!kernel->name)
        return refuse(why, given->name, "out of memory");
    kernel->entry =
        (void (*)(int64_t *))find(given->library, given->symbol ? given->symbol : "kernel_entry");
    return kernel->entry || refuse(why, given->name, dlerror());
}

static int by_func_id(const void *a, const void *b) {
    const int first = ((const scene_kernel *)a)->func_id;
    const int second = ((const scene_kernel *)b)->func_id;
    return (first > second) - (first < second);
}

static bool load_kernels(tr_scene *scene, const tr_scene_kernel *kernels, reason why) {
    for (int i = 0; i < scene->kernel_count; i++)
        if (!load_kernel(&scene->kernels[i], &kernels[i], why))
            return false;
    qsort(scene->kernels, (size_t)scene->kernel_count, sizeof(scene_kernel), by_func_id);
    for (int i = 1; i < scene->kernel_count; i++)
        if (scene->kernels[i].func_id == scene->kernels[i - 1].func_id)
            return refuse(why, scene->kernels[i].name, "another kernel has the same func_id");
    return true;
}

tr_scene *tr_scene_load(const char *library, const char *function, const tr_scene_kernel *kernels,
                        int kernel_count, char *why, size_t why_size) {
    const reason cause = {why, why_size};
    if (!library || !function || kernel_count < 0 || (kernel_count > 0 && !kernels)) {
        refuse(cause, "tr_scene_load", "it needs a library, a function and a list of kernels");
        return NULL;
    }
    tr_scene *scene = calloc(1, sizeof *scene + (size_t)kernel_count * sizeof(scene_kernel));
    if (!scene) {
        refuse(cause, function, "out of memory");
        return NULL;
    }
    scene->kernel_count = kernel_count;
    if (load_orchestration(scene, library, function, cause) && load_kernels(scene, kernels, cause))
        return scene;
    tr_scene_free(scene);
    return NULL;
}

void tr_scene_free(tr_scene *scene) {
    if (!scene)
        return;
    for (int i = 0; i < scene->kernel_count; i++)
        free(scene->kernels[i].name);
    free(scene->function);
    free(scene);
}

const scene_kernel *scene_find_kernel(const tr_scene *scene, int func_id) {
    return bsearch(&(scene_kernel){.func_id = func_id}, scene->kernels, (size_t)scene->kernel_count,
                   sizeof(scene_kernel), by_func_id);
}
