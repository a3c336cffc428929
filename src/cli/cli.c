#include "cli/cli.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/help.h"
#include "os/file.h"

void tg_cli_print(tg_standard stream, const tg_text *text) {
    char lines[16384];
    tg_text clean = TG_TEXT(lines);
    tg_text_add_clean(&clean, text->data, text->length);
    if (clean.length && lines[clean.length - 1] != '\n')
        lines[clean.length++] = '\n';
    tg_file_write(tg_file_standard(stream), lines, clean.length, NULL);
}

void tg_cli_say(const char *format, ...) {
    char buffer[8192];
    tg_text message = TG_TEXT(buffer);
    tg_text_add(&message, "trainguard: ");
    TG_TEXT_ADD_ARGUMENTS(&message, format);
    tg_cli_print(TG_STANDARD_ERROR, &message);
}

void tg_cli_print_json(json_t *value) {
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(13));
    putchar('\n');
    json_decref(value);
}

void tg_cli_usage_error(const tg_command *command, const char *format, ...) {
    char message[1024];
    tg_text text = TG_TEXT(message);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    tg_cli_say("%s\nSee `trainguard %s --help`.", message, command->name);
    exit(command->usage_exit);
}

static bool choose(const tg_option *option, const char *value, tg_error *error) {
    char buffer[200];
    tg_text known = TG_TEXT(buffer);
    for (int number = 0; option->names(number); number++) {
        if (strcmp(value, option->names(number)) == 0) {
            *option->choice = number;
            return true;
        }
        tg_text_add(&known, "%s%s",
                    !number                     ? ""
                    : option->names(number + 1) ? ", "
                                                : " or ",
                    option->names(number));
    }
    return tg_fail(error, TG_ERROR_OTHER, "takes %s, not '%s'", buffer, value);
}

bool tg_cli_store(const tg_option *option, const char *value, tg_error *error) {
    char *end;
    double number = strtod(value, &end);
    bool is_number = end != value && !*end && isfinite(number);
    if (option->text) {
        *option->text = value;
    } else if (option->choice) {
        return choose(option, value, error);
    } else if (option->positive) {
        if (!is_number || number <= 0)
            return tg_fail(error, TG_ERROR_OTHER, "takes a number above 0, not '%s'", value);
        *option->positive = number;
    } else if (option->count) {
        if (!is_number || number < 0 || number > INT_MAX || number != floor(number))
            return tg_fail(error, TG_ERROR_OTHER, "takes a whole number from 0 up, not '%s'", value);
        *option->count = (int)number;
    } else {
        int used = 0;
        while (option->list[used])
            used++;
        if (used == TG_CLI_LIST_MAX - 1)
            return tg_fail(error, TG_ERROR_OTHER, "can be given %d times at most", used);
        option->list[used] = value;
    }
    return true;
}

/* By what they set, which two commands' options may share. */
static const void *given[128];

static const void *target(const tg_option *option) {
    const void *const pointers[] = {option->flag, option->text, option->positive, option->count,
                                    option->list};
    for (size_t i = 0; i < TG_COUNT(pointers); i++)
        if (pointers[i])
            return pointers[i];
    return option->choice;
}

static const void **place_among_given(const tg_option *option) {
    const void **place = given;
    while (place < given + TG_COUNT(given) - 1 && *place && *place != target(option))
        place++;
    return place;
}

bool tg_cli_was_given(const tg_option *option) {
    return *place_among_given(option) != NULL;
}

static const tg_option *find(const tg_command *command, const char *word) {
    size_t length = strcspn(word, "=");
    TG_EACH_OPTION (option, command) {
        if ((strncmp(word, option->name, length) == 0 && !option->name[length]) ||
            (option->letter && strcmp(word, option->letter) == 0))
            return option;
    }
    tg_cli_usage_error(command, "%s has no option %.*s", command->name, (int)length, word);
}

int tg_cli_parse(const tg_command *command, char **arguments) {
    int operands = 0;
    bool options_ended = false;
    for (char **word = arguments; *word; word++) {
        if (options_ended || (*word)[0] != '-' || !(*word)[1]) {
            arguments[operands++] = *word;
            options_ended |= command->operands == TG_OPERANDS_COMMAND;
        } else if (strcmp(*word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            tg_help_print_command(command);
            exit(0);
        } else {
            const tg_option *option = find(command, *word);
            const char *equals = strchr(*word, '=');
            tg_error error;
            if (option->flag && equals)
                tg_cli_usage_error(command, "%s takes no value", option->name);
            if (!option->flag && !equals && (!word[1] || strcmp(word[1], "--") == 0))
                tg_cli_usage_error(command, "%s needs a value", option->name);
            if (option->flag)
                *option->flag = true;
            else if (!tg_cli_store(option, equals ? equals + 1 : *++word, &error))
                tg_cli_usage_error(command, "%s %s", option->name, error.text);
            *place_among_given(option) = target(option);
        }
    }
    arguments[operands] = NULL;
    return operands;
}
