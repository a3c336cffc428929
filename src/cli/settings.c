

#include "base/json.h"
#include "base/words.h"
#include "cli/commands.h"
#include "cli/sources.h"
#include "cli/supervision.h"
#include "notify/notifier.h"
#include "os/shell.h"

static bool as_json;

static const tg_option options[] = {
    TG_SUPERVISION_CONFIG_OPTIONS,
    {.name = "--json", .flag = &as_json, .help = "print them as JSON"},
    {0},
};

/* Of a command, only the program: a webhook's address is a password. */
static json_t *secret_json(const char *command) {
    char **words = NULL, shown[TG_PATH_MAX] = "";
    if (tg_words_split(&words, command, NULL) && words)
        TG_FORMAT(shown, "%s%s", tg_notifier_program(words), words[1] ? " ***" : "");
    tg_words_free(&words);
    return tg_json_text(shown);
}

static json_t *value_json(const tg_option *option) {
    if (option->flag)
        return json_boolean(*option->flag);
    if (option->text)
        return option->secret ? secret_json(*option->text) : tg_json_text(*option->text);
    if (option->positive)
        return json_real(*option->positive);
    if (option->count)
        return json_integer(*option->count);
    if (option->choice)
        return json_string(option->names(*option->choice));
    return tg_json_words(*option->list);
}

static json_t *setting_json(const tg_option *option) {
    static const char *const sources[] = {"default", "file", "variable", "flag"};
    char variable[80];
    tg_text name = TG_TEXT(variable);
    tg_sources_add_variable(&name, option);
    int line = tg_sources_line(option);
    tg_source source = *tg_option_source(option);
    return json_pack("{s:o, s:s, s:o, s:s, s:s?}", "value", source ? value_json(option) : json_null(),
                     "source", sources[source], "line",
                     source == TG_FROM_FILE ? json_integer(line) : json_null(), "variable", variable,
                     "default", tg_option_default(option));
}

static void add_value(tg_text *text, const json_t *value) {
    if (json_is_string(value))
        tg_shell_quote(text, json_string_value(value));
    else if (json_is_number(value))
        tg_text_add(text, "%.10g", json_number_value(value));
    else if (json_is_boolean(value))
        tg_text_add(text, "%s", json_is_true(value) ? "true" : "false");
    for (size_t i = 0; i < json_array_size(value); i++) {
        tg_text_add(text, "%s", i ? " " : "");
        tg_shell_quote(text, json_string_value(json_array_get(value, i)));
    }
}

static void print_setting(const tg_option *option) {
    char buffer[16384], from[80];
    tg_text text = TG_TEXT(buffer), source = TG_TEXT(from);
    int line = tg_sources_line(option);
    tg_source kind = *tg_option_source(option);
    if (kind == TG_FROM_FILE)
        tg_text_add(&source, "line %d of the file", line);
    else if (kind == TG_FROM_VARIABLE)
        tg_sources_add_variable(&source, option);
    else
        tg_text_add(&source, "default");
    tg_text_add(&text, "  %-16s %-27s ", option->name + 2, from);
    json_t *value = kind ? value_json(option) : NULL;
    if (value)
        add_value(&text, value);
    else
        tg_text_add(&text, "%s",
                    tg_option_default(option) ? tg_option_default(option)
                    : option->flag            ? "false"
                                              : "-");
    json_decref(value);
    tg_cli_print(TG_STANDARD_OUTPUT, &text);
}

static int settings(char **arguments) {
    if (tg_cli_parse(&tg_command_settings, arguments) > 0)
        tg_cli_usage_error(&tg_command_settings, "settings takes only options");
    tg_error error;
    if (!tg_supervision_load((tg_sources_request){.folder = ".", .quiet = true}, &error)) {
        tg_cli_say("%s", error.text);
        return TG_EXIT_OWN_FAILURE;
    }
    const char *file = tg_sources_file();
    if (as_json) {
        json_t *all = json_object();
        TG_EACH_OPTION (option, tg_supervision_table) {
            if (!option->flag_only)
                json_object_set_new(all, option->name + 2, setting_json(option));
        }
        tg_cli_print_json(json_pack("{s:o, s:o}", "file", tg_json_text_or_null(file), "settings", all));
        return 0;
    }
    tg_text text = TG_TEXT_OF(TG_PATH_MAX + 100);
    tg_text_add(&text, "file: %s\n  %-16s %-27s VALUE", file[0] ? file : "none", "SETTING", "FROM");
    tg_cli_print(TG_STANDARD_OUTPUT, &text);
    TG_EACH_OPTION (option, tg_supervision_table) {
        if (!option->flag_only)
            print_setting(option);
    }
    return 0;
}

const tg_command tg_command_settings = {
    .name = "settings",
    .summary = "show the settings that `run` would use here, and where each is from",
    .usage = "[OPTIONS]",
    .about =
        "An option of `run` can also come from a variable (TRAINGUARD_MAX_RESTARTS=5) or "
        "from " TG_SOURCES_FILE
        " in this folder or the nearest above it (max-restarts = 5). A flag beats a variable, and a variable "
        "beats the file. This shows what is in force before any flag.\n\n"
        "`resume` keeps the settings that the run was started with, and reads only those for events and "
        "checks afresh. `hunt` takes hang-after, watch and checkpoint.",
    .options = options,
    .exits = "Exits with 0, and with 125 when a setting is wrong.",
    .examples = "trainguard settings\n"
                "trainguard settings --config cluster.toml\n",
    .usage_exit = TG_EXIT_OWN_FAILURE,
    .main = settings,
};
