#include <stdio.h>
#include <string.h>

#include "base/verdict_json.h"
#include "cli/commands.h"
#include "diagnose/diagnose.h"
#include "evidence/reader.h"
#include "os/file.h"
#include "report/verdict.h"

enum { EXIT_NO_VERDICT = 2 };

/* What people pass for a log by mistake. Reading it would find no failure, and call that health. */
static const char *packed_kind(const char *bytes, size_t size) {
    static const struct {
        const char *magic, *kind;
    } kinds[] = {{"\x1f\x8b\x08", "compressed with gzip; try `zcat FILE | trainguard explain -`"},
                 {"\x28\xb5\x2f\xfd", "compressed with zstd; try `zstdcat FILE | trainguard explain -`"},
                 {"\xfd\x37zXZ", "compressed with xz; try `xzcat FILE | trainguard explain -`"},
                 {"PK\x03\x04", "a zip archive or a checkpoint, not a log"},
                 {"\x89PNG", "an image, not a log; paste the text instead"},
                 {"\xff\xd8\xff", "an image, not a log; paste the text instead"},
                 {"\177ELF", "a program or a core dump, not a log"}};
    for (size_t i = 0; i < TG_COUNT(kinds); i++)
        if (size >= strlen(kinds[i].magic) && memcmp(bytes, kinds[i].magic, strlen(kinds[i].magic)) == 0)
            return kinds[i].kind;
    return NULL;
}

static bool read_log(tg_file file, const char *name, tg_reader *reader, tg_error *error) {
    static char buffer[1 << 16];
    size_t got;
    for (bool first = true; tg_file_read(file, buffer, sizeof buffer, &got, error); first = false) {
        if (got == 0)
            return true;
        const char *kind = first ? packed_kind(buffer, got) : NULL;
        if (kind)
            return tg_fail(error, TG_ERROR_OTHER, "%s is %s", name, kind);
        tg_reader_feed(reader, buffer, got);
    }
    return tg_error_context(error, "%s", name);
}

static bool explain_log(const char *path, const char *name, tg_verdict *verdict, tg_error *error) {
    bool is_input = strcmp(path, "-") == 0;
    tg_file file = tg_file_standard(TG_STANDARD_INPUT);
    if (!is_input && !tg_file_open(&file, path, TG_OPEN_READ, error))
        return false;
    if (is_input && tg_file_is_terminal(file))
        tg_cli_say("paste the log, then press Ctrl-D (on Windows, Ctrl-Z and Enter)");
    tg_reader *reader = tg_reader_new();
    bool done = reader ? read_log(file, name, reader, error)
                       : tg_fail(error, TG_ERROR_NO_MEMORY, "no memory to read %s", name);
    if (done)
        tg_diagnose(tg_reader_finish(reader), NULL, verdict);
    tg_reader_free(reader);
    if (!is_input)
        tg_file_close(&file);
    return done;
}

static void print_verdict(const char *name, const tg_verdict *verdict) {
    char buffer[TG_REPORT_VERDICT_SIZE];
    tg_text text = TG_TEXT(buffer);
    tg_text_add_clean(&text, name, strlen(name));
    tg_text_add(&text, "\n");
    tg_report_verdict_full(&text, verdict);
    fputs(buffer, stdout);
}

static int explain(char **arguments) {
    bool json = false;
    const tg_option options[] = {{.name = "--json", .flag = &json}, {0}};
    int operands = tg_cli_parse(&tg_command_explain, arguments, options, false);
    if (operands != 1)
        tg_cli_usage_error(&tg_command_explain, "explain takes one log file, or - for standard input");
    const char *path = arguments[0], *name = strcmp(path, "-") == 0 ? "standard input" : path;
    tg_verdict verdict;
    tg_error error;
    if (!explain_log(path, name, &verdict, &error)) {
        tg_cli_say("%s", error.text);
        return EXIT_NO_VERDICT;
    }
    if (json)
        tg_cli_print_json(tg_verdict_to_json(&verdict));
    else
        print_verdict(name, &verdict);
    return 0;
}

const tg_command tg_command_explain = {
    .name = "explain",
    .summary = "name the cause of a failure from its log",
    .help =
        "Usage: trainguard explain [--json] FILE | -\n\n"
        "Reads a training log and names the cause of its failure: how sure that is, the lines that show\n"
        "it, what else it could be, and what to try next. Works offline. Adding the output of\n"
        "`python -m torch.utils.collect_env`, `nvidia-smi` or `dmesg` to the log sharpens the verdict.\n\n"
        "  --json   print the verdict as JSON\n\n"
        "Exits with 0 when it gives a verdict, and with 2 when it cannot read the log.\n\n"
        "Examples:\n"
        "  trainguard explain slurm-4210.out\n"
        "  (cat train.log; nvidia-smi; sudo dmesg) | trainguard explain -\n",
    .usage_exit = EXIT_NO_VERDICT,
    .main = explain,
};
