#include <stdio.h>

#include "cli/commands.h"
#include "formats/contents.h"
#include "formats/verify.h"
#include "os/clock.h"

typedef struct {
    json_t *list; /* NULL when we print text */
    int64_t counts[TG_VERIFY_DAMAGED + 1], with_nan;
    double next_progress;
    int progress_width; /* of the line now on the terminal */
} report;

static void show_progress(void *context, const char *path, uint64_t done, uint64_t total) {
    report *self = context;
    double now = tg_clock_now();
    if (now < self->next_progress)
        return;
    self->next_progress = now + 0.1;
    char name[40];
    tg_contents_clean(name, sizeof name, tg_path_name(path));
    self->progress_width = fprintf(stderr, "\rreading %-39s %3d%% of %-9s", name,
                                   (int)(100.0 * (double)done / (double)total), tg_text_size(total).text);
}

static void clear_progress(report *self) {
    if (self->progress_width > 0)
        fprintf(stderr, "\r%*s\r", self->progress_width, "");
    self->progress_width = 0;
}

static json_t *set_to_json(const tg_tensor_set *set) {
    return json_pack("{s:I, s:s?}", "count", (json_int_t)set->count, "first", set->count ? set->first : NULL);
}

static json_t *result_to_json(const char *path, const tg_verify_result *result) {
    return json_pack("{s:s, s:s, s:s, s:s?, s:I, s:I, s:b, s:o, s:o, s:o}", "path", path, "state",
                     tg_verify_state_name(result->state), "format", tg_format_name(result->format), "reason",
                     result->state ? result->reason : NULL, "bytes", (json_int_t)result->bytes, "tensors",
                     (json_int_t)result->tensors, "optimizer", result->has_optimizer, "damaged",
                     set_to_json(&result->damaged), "nan", set_to_json(&result->nan), "infinite",
                     set_to_json(&result->infinite));
}

static void print_set(const char *what, const tg_tensor_set *set) {
    if (set->count == 1)
        printf("           %s in %s\n", what, set->first);
    else if (set->count)
        printf("           %s in %s tensors, first in %s\n", what, tg_text_count(set->count).text,
               set->first);
}

static void print_result(const char *path, const tg_verify_result *result) {
    printf("%-9s  %s", tg_verify_state_name(result->state), path);
    if (result->sound && result->tensors)
        printf("  (%s, %s tensor%s%s)", tg_text_size(result->bytes).text, tg_text_count(result->tensors).text,
               result->tensors == 1 ? "" : "s", result->has_optimizer ? ", with optimizer state" : "");
    putchar('\n');
    if (result->state)
        printf("           %s\n", result->reason);
    print_set("warning: NaN", &result->nan);
    print_set("note: infinity", &result->infinite);
    bool is_file = result->format == TG_FORMAT_PYTORCH || result->format == TG_FORMAT_TORCHSCRIPT ||
                   result->format == TG_FORMAT_LEGACY || result->format == TG_FORMAT_SAFETENSORS;
    if (result->state == TG_VERIFY_DAMAGED && is_file && result->tensors > result->damaged.count)
        printf("           `trainguard salvage` may rescue %s of its %s tensors\n",
               tg_text_count(result->tensors - result->damaged.count).text,
               tg_text_count(result->tensors).text);
    fflush(stdout);
}

static void take_result(void *context, const char *raw_path, const tg_verify_result *result) {
    report *self = context;
    char path[TG_PATH_MAX];
    tg_contents_clean(path, sizeof path, raw_path);
    clear_progress(self);
    self->counts[result->state]++;
    self->with_nan += result->nan.count > 0;
    if (self->list)
        json_array_append_new(self->list, result_to_json(path, result));
    else
        print_result(path, result);
}

static struct {
    bool json, fail_on_nan;
    int threads;
} given;

static const tg_option flags[] = {
    {.name = "--json", .flag = &given.json, .help = "print the findings as JSON"},
    {.name = "--fail-on-nan",
     .flag = &given.fail_on_nan,
     .help = "exit 1 if a tensor holds NaN; by default that is a warning"},
    {.name = "--threads",
     .value = "N",
     .count = &given.threads,
     .help = "use at most N threads",
     .usual = "one a core"},
    {0},
};

static int verify_main(char **arguments) {
    report self = {.next_progress = tg_clock_now() + 0.2};
    tg_verify_options options = {.found = take_result, .context = &self};
    if (!tg_cli_parse(&tg_command_verify, arguments))
        tg_cli_usage_error(&tg_command_verify, "name a checkpoint, or a folder to search");
    options.threads = given.threads;
    self.list = given.json ? json_array() : NULL;
    if (tg_file_is_terminal(tg_file_standard(TG_STANDARD_ERROR)))
        options.progress = show_progress;

    tg_verify_state worst = TG_VERIFY_WHOLE;
    for (char **path = arguments; *path; path++) {
        tg_verify_result result;
        tg_verify(*path, &options, &result);
        worst = result.state > worst ? result.state : worst;
    }
    clear_progress(&self);
    const int64_t *counts = self.counts;
    if (given.json) {
        tg_cli_print_json(
            json_pack("{s:s, s:o}", "state", tg_verify_state_name(worst), "checkpoints", self.list));
    } else if (counts[TG_VERIFY_WHOLE] + counts[TG_VERIFY_UNCHECKED] + counts[TG_VERIFY_DAMAGED] > 1) {
        const char *separator = "\n";
        for (tg_verify_state state = TG_VERIFY_WHOLE; state <= TG_VERIFY_DAMAGED; state++)
            if (counts[state]) {
                printf("%s%s %s", separator, tg_text_count(counts[state]).text, tg_verify_state_name(state));
                separator = ", ";
            }
        if (self.with_nan)
            printf("; %s with NaN", tg_text_count(self.with_nan).text);
        putchar('\n');
    }
    if (worst == TG_VERIFY_DAMAGED || (given.fail_on_nan && self.with_nan))
        return 1;
    return worst == TG_VERIFY_WHOLE ? 0 : 2;
}

const tg_command tg_command_verify = {
    .name = "verify",
    .summary = "check that checkpoints are whole, without loading them",
    .usage = "[--json] [--fail-on-nan] [--threads N] PATH...",
    .about =
        "Checks PyTorch, TorchScript, Lightning and safetensors files, and the folders of the Hugging Face "
        "Trainer and torch.distributed.checkpoint. Other folders are searched. No code in a file is run.",
    .options = flags,
    .exits = "Exits 0 if all is whole, 1 if anything is damaged, and otherwise 2: it could not tell.",
    .examples = "trainguard verify runs/detect/train/weights/last.pt\n"
                "trainguard verify --json outputs/\n",
    .operands = TG_OPERANDS_FILES,
    .usage_exit = 2,
    .main = verify_main,
};
