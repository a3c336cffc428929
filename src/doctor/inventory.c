#include "doctor/inventory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "os/path.h"

#define FACT(member)                                                                                         \
    { #member, offsetof(tg_inventory, member), sizeof((tg_inventory *)0)->member }

static const char fact_mark[] = "trainguard-fact ";
static const struct {
    const char *name;
    size_t offset, size;
} facts[] = {FACT(python),    FACT(executable), FACT(doing),         FACT(error),       FACT(torch),
             FACT(cuda),      FACT(hip),        FACT(architectures), FACT(cudnn_built), FACT(cudnn_loaded),
             FACT(libraries), FACT(packages),   FACT(pins)};

static void read_fact(tg_inventory *inventory, const char *line) {
    size_t length = strcspn(line, " ");
    const char *value = line + length + (line[length] == ' ');
    for (size_t i = 0; i < TG_COUNT(facts); i++) {
        if (strncmp(line, facts[i].name, length) != 0 || facts[i].name[length])
            continue;
        void *member = (char *)inventory + facts[i].offset;
        tg_inventory_list *list = member;
        if (facts[i].size != sizeof *list)
            tg_text_format(member, facts[i].size, "%s", value);
        else if (list->count < TG_INVENTORY_LIST)
            tg_text_format(list->items[list->count++], sizeof list->items[0], "%s", value);
    }
}

void tg_inventory_read_line(tg_inventory *inventory, const char *line) {
    if (tg_text_starts_with(line, fact_mark))
        read_fact(inventory, line + strlen(fact_mark));
    else if (strstr(line, "rror") || !strstr(inventory->last_line, "rror"))
        TG_FORMAT(inventory->last_line, "%s", line);
}

/* 12040 for "12.4", as the driver counts. */
static int number_of(const char *version) {
    char *end;
    int major = (int)strtol(version, &end, 10) % 1000;
    return 1000 * major + (*end == '.' ? 10 * ((int)strtol(end + 1, NULL, 10) % 100) : 0);
}

static const char choose_build[] =
    "Install a PyTorch that suits it: see https://pytorch.org/get-started/locally/";

/* From CUDA 11 on, a driver runs any release of its own major version, but compiles no newer PTX. */
static void judge_driver(const tg_exam *exam, const tg_inventory *inventory, int driver) {
    int build = number_of(inventory->cuda);
    bool too_old = driver / 1000 < build / 1000 || (driver < build && build < 11000);
    tg_check check = tg_check_about(TG_PART_INSTALL, "driver", inventory->executable);
    tg_check_conclude(&check, too_old ? TG_CHECK_FAILED : TG_CHECK_PASSED,
                      "the driver is for CUDA %d.%d, %s this PyTorch's CUDA %s", driver / 1000,
                      driver % 1000 / 10, too_old ? "too old for" : "and runs", inventory->cuda);
    if (too_old)
        tg_check_advise(&check, "Update the driver, or install a PyTorch that was built for CUDA %d",
                        driver / 1000);
    else if (driver < build)
        tg_check_observe(&check,
                         "being older, it cannot compile that release's PTX, which some extensions need");
    tg_exam_add(exam, &check);
}

typedef enum { FIT_NONE, FIT_PTX, FIT_KERNELS } fit;

/* Kernels run on later GPUs of their own major version, and PTX on all later ones, but "sm_90a" only
 * on 9.0. */
static fit find_fit(const char *architectures, int capability) {
    fit best = FIT_NONE;
    for (const char *at = architectures; (at = strchr(at, '_')); at++) {
        char *end;
        int built = (int)strtol(at + 1, &end, 10);
        bool is_ptx = at > architectures && at[-1] == 'e', same_major = built / 10 == capability / 10;
        if (built > capability || (*end == 'a' && built != capability) || (*end == 'f' && !same_major))
            continue;
        fit found = is_ptx ? FIT_PTX : same_major ? FIT_KERNELS : FIT_NONE;
        best = found > best ? found : best;
    }
    return best;
}

static void judge_architecture(const tg_exam *exam, const tg_inventory *inventory,
                               const tg_surveyed_gpu *gpu) {
    static const tg_check_result results[] = {TG_CHECK_FAILED, TG_CHECK_WARNING, TG_CHECK_PASSED};
    static const char *const words[] = {"no kernels", "only PTX, which is slow to start and may fail,",
                                        "kernels"};
    fit found = find_fit(inventory->architectures, gpu->capability);
    tg_check check = tg_check_about(TG_PART_INSTALL, "architecture", inventory->executable);
    tg_check_conclude(&check, results[found], "this PyTorch has %s for the %s (sm_%d)", words[found],
                      gpu->name, gpu->capability);
    if (found != FIT_KERNELS) {
        tg_check_observe(&check, "it was built for %s", inventory->architectures);
        tg_check_advise(&check, "%s", choose_build);
    }
    tg_exam_add(exam, &check);
}

static void judge_build(const tg_exam *exam, const tg_inventory *inventory, const tg_gpu_survey *survey) {
    bool unused = survey->count > 0 && !inventory->cuda[0];
    tg_check check = tg_check_about(TG_PART_INSTALL, "pytorch", inventory->executable);
    tg_check_conclude(&check, unused ? TG_CHECK_WARNING : TG_CHECK_PASSED, "PyTorch %s, built for %s%s%s, %s",
                      inventory->torch,
                      inventory->cuda[0]  ? "CUDA "
                      : inventory->hip[0] ? "ROCm "
                                          : "the CPU",
                      inventory->cuda, inventory->hip,
                      unused ? "cannot use this machine's NVIDIA GPU" : "imports and computes on the CPU");
    if (unused)
        tg_check_advise(&check, "%s", choose_build);
    tg_exam_add(exam, &check);
}

static size_t folder_length(const char *path) {
    return (size_t)(tg_path_name(path) - path);
}

static bool is_cudnn(const char *path) {
    return strstr(tg_path_name(path), "cudnn") != NULL;
}

static bool is_scattered(const tg_inventory_list *libraries) {
    const char *first = NULL;
    for (int i = 0; i < libraries->count; i++) {
        const char *path = libraries->items[i];
        if (!is_cudnn(path))
            continue;
        first = first ? first : path;
        if (folder_length(path) != folder_length(first) || strncmp(path, first, folder_length(path)) != 0)
            return true;
    }
    return false;
}

/* It is compatible within a major version, and only backwards. */
static void judge_cudnn(const tg_exam *exam, const tg_inventory *inventory) {
    int built = number_of(inventory->cudnn_built), loaded = number_of(inventory->cudnn_loaded);
    tg_check check = tg_check_about(TG_PART_INSTALL, "cudnn", inventory->executable);
    if (built / 1000 != loaded / 1000 || loaded < built)
        tg_check_conclude(&check, TG_CHECK_FAILED, "PyTorch was built for cuDNN %s, but loads %s",
                          inventory->cudnn_built, inventory->cudnn_loaded);
    else if (is_scattered(&inventory->libraries))
        tg_check_conclude(&check, TG_CHECK_WARNING, "parts of cuDNN are loaded from different folders");
    else if (inventory->packages.count > 1)
        tg_check_conclude(&check, TG_CHECK_WARNING, "%s and %s install cuDNN over each other",
                          inventory->packages.items[0], inventory->packages.items[1]);
    else
        tg_check_conclude(&check, TG_CHECK_PASSED, "cuDNN %s is loaded, and suits this PyTorch",
                          inventory->cudnn_loaded);
    if (check.result != TG_CHECK_PASSED) {
        for (int i = 0; i < inventory->libraries.count; i++)
            if (is_cudnn(inventory->libraries.items[i]))
                tg_check_observe(&check, "%s", inventory->libraries.items[i]);
        tg_check_advise(&check,
                        "Take other copies off LD_LIBRARY_PATH or PATH, uninstall every cuDNN package, and "
                        "install PyTorch again");
    }
    tg_exam_add(exam, &check);
}

/* Wheels each bring a copy of GNU's, and those get along. Intel's and LLVM's tolerate no second of their
 * kind. */
static void judge_openmp(const tg_exam *exam, const tg_inventory *inventory) {
    tg_check check = tg_check_about(TG_PART_INSTALL, "openmp", inventory->executable);
    int jealous = 0;
    for (int i = 0; i < inventory->libraries.count; i++) {
        const char *path = inventory->libraries.items[i], *name = tg_path_name(path);
        if (strncmp(name, "libiomp5", 8) == 0 || strncmp(name, "libomp", 6) == 0) {
            jealous++;
            tg_check_observe(&check, "%s", path);
        }
    }
    if (jealous > 1) {
        tg_check_conclude(&check, TG_CHECK_WARNING,
                          "%d OpenMP libraries are loaded that can abort or deadlock together", jealous);
        tg_check_advise(&check,
                        "Install NumPy and PyTorch from one source, pip or conda. KMP_DUPLICATE_LIB_OK only "
                        "hides the clash");
    } else {
        check.evidence[0] = '\0';
        tg_check_conclude(&check, TG_CHECK_PASSED, "PyTorch and NumPy load no OpenMP libraries that clash");
    }
    tg_exam_add(exam, &check);
}

static void judge_pins(const tg_exam *exam, const tg_inventory *inventory) {
    tg_check check = tg_check_about(TG_PART_INSTALL, "packages", inventory->executable);
    int broken = 0;
    for (int i = 0; i < inventory->pins.count; i++) {
        char who[64], what[64], wanted[64], found[64];
        if (sscanf(inventory->pins.items[i], "%63s %63s %63s %63s", who, what, wanted, found) == 4 &&
            ++broken)
            tg_check_observe(&check, "%s needs %s %s, but %s is installed", who, what, wanted, found);
    }
    if (!broken)
        return;
    tg_check_conclude(&check, TG_CHECK_WARNING, "packages are installed that were not built for each other");
    tg_check_advise(&check, "Install torch, torchvision and torchaudio again, in one command");
    tg_exam_add(exam, &check);
}

void tg_inventory_judge(const tg_exam *exam, const tg_inventory *inventory, const tg_gpu_survey *survey) {
    bool works = inventory->torch[0] && !inventory->error[0] && strcmp(inventory->doing, "nothing") == 0;
    if (works)
        judge_build(exam, inventory, survey);
    if (inventory->cuda[0] && survey->driver_cuda)
        judge_driver(exam, inventory, survey->driver_cuda);
    for (int i = 0; i < survey->count && inventory->cuda[0] && inventory->architectures[0]; i++)
        if (i == 0 || survey->gpus[i].capability != survey->gpus[i - 1].capability)
            judge_architecture(exam, inventory, &survey->gpus[i]);
    if (inventory->cuda[0] && inventory->cudnn_built[0] && inventory->cudnn_loaded[0])
        judge_cudnn(exam, inventory);
    if (works)
        judge_openmp(exam, inventory);
    judge_pins(exam, inventory);
}
