#include <stdio.h>

#include "cli/commands.h"
#include "formats/contents.h"
#include "formats/salvage.h"

static void add_tensor(void *report, const char *name, const char *why, bool kept) {
    json_array_append_new(json_object_get(report, kept ? "doubtful" : "missing"),
                          json_pack("{s:s, s:s}", "name", name, "reason", why));
}

static void print_tensors(const json_t *report, const char *list) {
    const json_t *tensors = json_object_get(report, list);
    for (size_t at = 0; at < json_array_size(tensors); at++)
        printf("%-9s  %s %s\n", list, json_string_value(json_object_get(json_array_get(tensors, at), "name")),
               json_string_value(json_object_get(json_array_get(tensors, at), "reason")));
}

static const char *use_of(const tg_salvage_result *result) {
    if (result->input.sound)
        return "a plain copy, since nothing was found wrong";
    if (result->flattened)
        return "a plain state dict for torch.load, without the TorchScript code";
    if (result->extent == TG_SALVAGE_PART)
        return "some of the weights, not a full resume: load_state_dict needs strict=False";
    if (result->extent == TG_SALVAGE_WEIGHTS)
        return "all the weights, but not a full resume: start with a new optimizer";
    return result->input.has_optimizer ? "everything, optimizer state included: a full resume"
                                       : "all the weights; the file held no optimizer state to resume with";
}

static void print_report(const char *input, const char *output, const tg_salvage_result *result,
                         const json_t *report) {
    printf("%-9s  %s%s%s\n", tg_verify_state_name(result->input.state), input,
           result->input.state ? ": " : "", result->input.reason);
    print_tensors(report, "missing");
    print_tensors(report, "doubtful");
    if (result->extent == TG_SALVAGE_NOTHING) {
        puts("No tensor can be rescued, so nothing was written.");
        return;
    }
    printf("wrote      %s with %s of %s tensors\n           %s\n", output, tg_text_count(result->kept).text,
           tg_text_count(result->input.tensors).text, use_of(result));
    if (!result->checked)
        puts("           no checksum covered their data, so it is unchecked");
    if (result->input.nan.count)
        printf("           warning: NaN in %s of them, first in %s\n",
               tg_text_count(result->input.nan.count).text, result->input.nan.first);
}

static struct {
    bool json;
    const char *target;
} given;

static const tg_option options[] = {
    {.name = "--output", .letter = "-o", .value = "OUT", .text = &given.target, .help = "where to write"},
    {.name = "--json", .flag = &given.json, .help = "print the outcome as JSON"},
    {0},
};

static int salvage_main(char **arguments) {
    static const char *const extents[] = {[TG_SALVAGE_NOTHING] = "nothing",
                                          [TG_SALVAGE_PART] = "part",
                                          [TG_SALVAGE_WEIGHTS] = "weights",
                                          [TG_SALVAGE_EVERYTHING] = "everything"};
    if (tg_cli_parse(&tg_command_salvage, arguments) != 1)
        tg_cli_usage_error(&tg_command_salvage, "name one damaged file");
    if (!given.target)
        tg_cli_usage_error(&tg_command_salvage, "say where to write, with -o OUT");

    json_t *report = json_pack("{s:[], s:[]}", "missing", "doubtful");
    tg_salvage_result result;
    tg_error error;
    if (!tg_salvage(arguments[0], given.target, add_tensor, report, &result, &error)) {
        tg_cli_say("%s was not written: %s", given.target, error.text);
        json_decref(report);
        return 2;
    }
    char input[TG_PATH_MAX], output[TG_PATH_MAX];
    tg_contents_clean(input, sizeof input, arguments[0]);
    tg_contents_clean(output, sizeof output, given.target);
    if (given.json)
        tg_cli_print_json(json_pack("{s:s, s:s?, s:s?, s:I, s:I, s:b, s:O, s:O}", "rescued",
                                    extents[result.extent], "output", result.extent ? output : NULL, "reason",
                                    result.input.state ? result.input.reason : NULL, "tensors",
                                    (json_int_t)result.input.tensors, "kept", (json_int_t)result.kept,
                                    "checked", result.checked, "missing", json_object_get(report, "missing"),
                                    "doubtful", json_object_get(report, "doubtful")));
    else
        print_report(input, output, &result, report);
    json_decref(report);
    if (result.extent != TG_SALVAGE_NOTHING)
        return 0;
    return result.input.state == TG_VERIFY_DAMAGED ? 1 : 2;
}

const tg_command tg_command_salvage = {
    .name = "salvage",
    .summary = "rescue the intact tensors of a damaged checkpoint",
    .usage = "[--json] FILE -o OUT",
    .about = "Writes a loadable file with every intact tensor of a truncated or damaged PyTorch or "
             "safetensors file, and lists the tensors that are missing from it. FILE is never changed.",
    .options = options,
    .exits =
        "Exits 0 if it wrote OUT, 1 if the damage left nothing to rescue, and 2 if it could not do the work.",
    .examples = "trainguard salvage last.pt -o rescued.pt\n",
    .operands = TG_OPERANDS_FILES,
    .usage_exit = 2,
    .main = salvage_main,
};
