/* Finds CUPTI, which comes with the CUDA toolkit and with PyTorch, but not with the driver. */
#include "base/text.h"
#include "inject/inject.h"
#include "os/file.h"
#include "os/gpu_code.h"
#include "os/library.h"

typedef bool user(void *library);

static bool try_library(user *use, const char *name) {
    void *library = tg_library_open(name);
    return library && use(library);
}

/* `root` is a toolkit, an environment, or the folder above the one that holds the CUDA runtime. */
static bool try_under(user *use, const char *root) {
    static const char *const folders[] = {"lib64", "lib",        "extras/CUPTI/lib64", "../cuda_cupti/lib",
                                          "bin",   "Library/bin"};
    char folder[TG_PATH_MAX];
    bool accepted = false;
    for (size_t i = 0; root[0] && !accepted && i < TG_COUNT(folders); i++)
        if (tg_path_join(folder, root, folders[i], NULL))
            TG_EACH_ENTRY (entry, folder)
                accepted = accepted || (entry.path[0] && tg_text_starts_with(entry.name, tg_gpu_code_cupti) &&
                                        try_library(use, entry.path));
    return accepted;
}

bool tg_inject_find_cupti(bool (*use)(void *library)) {
    static const char *const roots[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"};
    char path[TG_PATH_MAX], folder[TG_PATH_MAX];
    /* Two versions do not work in one process, so one that is loaded is the only choice. */
    if (tg_library_find_loaded(path, tg_gpu_code_cupti) || tg_library_read_variable(path, "TRAINGUARD_CUPTI"))
        return try_library(use, path);
    if (tg_library_find_loaded(path, tg_gpu_code_runtime)) {
        tg_path_parent(folder, path);
        tg_path_parent(path, folder);
        if (try_under(use, path))
            return true;
    }
    for (size_t i = 0; i < TG_COUNT(roots); i++)
        if (tg_library_read_variable(path, roots[i]) && try_under(use, path))
            return true;
    for (const char *const *name = tg_gpu_code_cupti_names; *name; name++)
        if (try_library(use, *name))
            return true;
    return try_under(use, tg_gpu_code_toolkit);
}
