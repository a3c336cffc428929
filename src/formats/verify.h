/* Is a checkpoint whole? One blocking call reads a file or a folder, without running any of its code, and
 * gives plain data of a fixed size. Uses libuv and jansson, so it is not for the in-job library.
 * docs/reference/diagnosis.md lists the checks, and docs/reference/limits.md the limits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From best to worst: a folder is as bad as its worst part. */
typedef enum { TG_VERIFY_WHOLE, TG_VERIFY_UNCHECKED, TG_VERIFY_DAMAGED } tg_verify_state;

typedef enum {
    TG_FORMAT_UNKNOWN,
    TG_FORMAT_PYTORCH,
    TG_FORMAT_TORCHSCRIPT,
    TG_FORMAT_LEGACY,
    TG_FORMAT_SAFETENSORS,
    TG_FORMAT_ZIP, /* of anything but a PyTorch pickle */
    TG_FORMAT_PICKLE,
    TG_FORMAT_EMPTY,
    TG_FORMAT_LFS_POINTER,
    TG_FORMAT_HTML,
    TG_FORMAT_FOLDER,
    TG_FORMAT_TRAINER,
    TG_FORMAT_DISTRIBUTED,
} tg_format;

enum { TG_TENSOR_NAME_MAX = 200 };

/* Some of a checkpoint's tensors. */
typedef struct {
    int64_t count;
    char first[TG_TENSOR_NAME_MAX];
    uint64_t names[16]; /* a Bloom filter, for tg_tensor_set_adds_to */
} tg_tensor_set;

/* All text is clean (base/text.h), and on one line. */
typedef struct {
    tg_verify_state state;
    tg_format format;
    char reason[600]; /* why it is not whole, naming the tensor and, in a folder, the file */
    bool sound;       /* whole, or unchecked only because no checksum covers data that is all there */
    bool has_optimizer;
    int64_t files, tensors;
    uint64_t bytes;
    tg_tensor_set damaged, nan, infinite; /* NaN and infinity do not change the state */
    /* Of `nan`, those in an optimizer's state; and those together with the ones named as a
     * layer's weights. */
    tg_tensor_set nan_in_optimizer, nan_in_trained;
    bool names_weights; /* some tensor has such a name */
} tg_verify_result;

/* All zeros is the default. The callbacks may be NULL, and run on the calling thread. */
typedef struct {
    int threads;         /* at most; 0 for one a core */
    bool only_structure; /* of a file; its tensors' data goes unread, so damage and NaNs there go unseen */
    /* Now and then, while a large file is read. */
    void (*progress)(void *context, const char *path, uint64_t done, uint64_t total);
    /* Once for each checkpoint: a file, or a folder that is one checkpoint. */
    void (*found)(void *context, const char *path, const tg_verify_result *result);
    void *context;
} tg_verify_options;

/* Never fails: what cannot be read is unchecked, with the reason. A folder gives the sum of the checkpoints
 * under it; its other files count only if they have a recorded checksum (checksum.h). `options` may
 * be NULL. */
void tg_verify(const char *path, const tg_verify_options *options, tg_verify_result *result);

void tg_tensor_set_add(tg_tensor_set *sum, const tg_tensor_set *part);
/* Whether `now` has a tensor that `earlier` lacks: "are these NaNs new?". A yes is certain. */
bool tg_tensor_set_adds_to(const tg_tensor_set *now, const tg_tensor_set *earlier);
/* Whether these NaNs, among so many tensors, poison a checkpoint. `earlier` are those of the last good one;
 * with none (NULL), a few are taken to be meant, as in rows that the training never reads. */
bool tg_tensor_set_poisons(const tg_tensor_set *nan, int64_t tensors, const tg_tensor_set *earlier);

/* These return the names that `verify --json` uses. */
const char *tg_verify_state_name(tg_verify_state state);
const char *tg_format_name(tg_format format);
