#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "disk/durable.h"
#include "journal/run_folder.h"
#include "os/clock.h"
#include "report/document.h"

enum { LARGEST_REPORT = 64 << 20 };

static const char *output;

static const tg_option options[] = {
    {.name = "--output",
     .letter = "-o",
     .value = "FILE",
     .text = &output,
     .help = "where to write: NAME.html for the page, NAME.md for a bug report",
     .usual = "report.html in the run folder"},
    {0},
};

static tg_page_form form_of(const char *path) {
    const char *dot = strrchr(tg_path_name(path), '.');
    char ending[16];
    TG_FORMAT(ending, "%s", dot ? dot : "");
    for (char *letter = ending; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (strcmp(ending, ".md") != 0 && strcmp(ending, ".html") != 0)
        tg_cli_usage_error(&tg_command_report,
                           "'%s' must end in .html, for the page, or in .md, for a bug report", path);
    return strcmp(ending, ".md") == 0 ? TG_PAGE_MARKDOWN : TG_PAGE_HTML;
}

static bool check_replaceable(const char *path, tg_error *error) {
    tg_file_info info;
    if (!tg_file_describe(path, &info, NULL) || (info.kind == TG_FILE_REGULAR && !info.size))
        return true;
    size_t size = 0;
    char *bytes = tg_file_read_whole(path, LARGEST_REPORT, &size, NULL);
    bool is_ours = bytes && tg_document_is_untouched(bytes, size);
    free(bytes);
    return is_ours ||
           tg_fail(error, TG_ERROR_EXISTS,
                   "%s is there already, and is no report of ours or has been edited. Remove it, or "
                   "name another file with -o",
                   path);
}

static int report(char **arguments) {
    if (tg_cli_parse(&tg_command_report, arguments) > 1)
        tg_cli_usage_error(&tg_command_report, "report takes one run folder at most; name the file with -o");
    tg_page page = {.form = output ? form_of(output) : TG_PAGE_HTML};

    static tg_history history;
    tg_story story = {0};
    char folder[TG_PATH_MAX], path[TG_PATH_MAX];
    tg_error error;
    bool ok =
        tg_run_folder_choose(folder, arguments[0], &error) && tg_run_folder_read(folder, &history, &error) &&
        tg_path_join(path, output ? "" : folder, output ? output : TG_RUN_FOLDER_REPORT, &error) &&
        check_replaceable(path, &error) && tg_story_open(&story, &history, folder, tg_clock_wall(), &error) &&
        tg_document_write(&page, &story, &error) &&
        (output ? tg_durable_write : tg_durable_write_private)(path, page.data, page.length, &error);
    if (ok) {
        if (story.no_samples.text[0])
            tg_cli_say("the report lacks samples: %s", story.no_samples.text);
        if (page.form == TG_PAGE_MARKDOWN)
            tg_cli_say(
                "names, home paths and secrets were removed by pattern; read the report before you share it");
        tg_cli_print(TG_STANDARD_OUTPUT, &(tg_text){.data = path, .length = strlen(path)});
    } else {
        tg_cli_say("%s", error.text);
    }
    free(page.data);
    tg_story_close(&story);
    tg_history_free(&history);
    return ok ? 0 : TG_EXIT_OWN_FAILURE;
}

const tg_command tg_command_report = {
    .name = "report",
    .summary = "write a run's story as a web page, or as a bug report",
    .usage = "[RUN] [-o FILE]",
    .about =
        "Writes a report on the run in the folder RUN (default: the latest under .trainguard/), which may "
        "still be going, and prints the file's path. The page is one file that needs no network: attempts, "
        "plots, verdicts, remedies, and time lost and saved. The Markdown is ready to paste into an "
        "issue.\n\n"
        "Secrets are removed from both, and from the Markdown user names, home paths and host names too. "
        "That "
        "is done by pattern, so read a report before you share it. A file is replaced only if it is an "
        "earlier "
        "report that nobody has edited.",
    .options = options,
    .exits =
        "Exits with 0 whatever the run's state, and with 125 when it cannot read the run or write the file.",
    .examples = "trainguard report\ntrainguard report runs/guard -o bug.md\n",
    .operands = TG_OPERANDS_FOLDERS,
    .usage_exit = TG_EXIT_OWN_FAILURE,
    .main = report,
};
