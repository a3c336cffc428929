/* Finds CUPTI, which comes with the CUDA toolkit and with PyTorch, but not with the driver. */
#include "base/text.h"
#include "inject/inject.h"
#include "os/file.h"
#include "os/gpu_code.h"
#include "os/library.h"

typedef struct {
    bool (*use)(void *library);
    char folder[TG_PATH_MAX];
    bool accepted;
} search;

static bool try_library(search *self, const char *name) {
    void *library = tg_library_open(name);
    return self->accepted = library && self->use(library);
}

static bool try_name(void *context, const char *name) {
    search *self = context;
    char path[TG_PATH_MAX];
    return !tg_text_starts_with(name, tg_gpu_code_cupti) || !tg_path_join(path, self->folder, name, NULL) ||
           !try_library(self, path);
}

/* `root` is a toolkit, an environment, or the folder above the one that holds the CUDA runtime. */
static bool try_under(search *self, const char *root) {
    static const char *const folders[] = {"lib64", "lib",        "extras/CUPTI/lib64", "../cuda_cupti/lib",
                                          "bin",   "Library/bin"};
    for (size_t i = 0; root[0] && !self->accepted && i < TG_COUNT(folders); i++)
        if (tg_path_join(self->folder, root, folders[i], NULL))
            tg_folder_list(self->folder, try_name, self, NULL);
    return self->accepted;
}

bool tg_inject_find_cupti(bool (*use)(void *library)) {
    static const char *const roots[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"};
    search self = {.use = use};
    char path[TG_PATH_MAX];
    /* Two versions do not work in one process, so one that is loaded is the only choice. */
    if (tg_library_find_loaded(path, tg_gpu_code_cupti) || tg_library_read_variable(path, "TRAINGUARD_CUPTI"))
        return try_library(&self, path);
    if (tg_library_find_loaded(path, tg_gpu_code_runtime)) {
        tg_path_parent(self.folder, path);
        tg_path_parent(path, self.folder);
        if (try_under(&self, path))
            return true;
    }
    for (size_t i = 0; i < TG_COUNT(roots); i++)
        if (tg_library_read_variable(path, roots[i]) && try_under(&self, path))
            return true;
    for (const char *const *name = tg_gpu_code_cupti_names; *name; name++)
        if (try_library(&self, *name))
            return true;
    return try_under(&self, tg_gpu_code_toolkit);
}
