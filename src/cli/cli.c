#include "cli/cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/help.h"
#include "os/file.h"

void tg_cli_print(tg_standard stream, const tg_text *text) {
    tg_text clean = TG_TEXT_OF(16384);
    tg_text_add_clean(&clean, text->data, text->length);
    if (clean.length && clean.data[clean.length - 1] != '\n')
        clean.data[clean.length++] = '\n';
    tg_file_write(tg_file_standard(stream), clean.data, clean.length, NULL);
}

void tg_cli_say(const char *format, ...) {
    tg_text message = TG_TEXT_OF(8192);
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
    tg_text text = TG_TEXT_OF(1024);
    TG_TEXT_ADD_ARGUMENTS(&text, format);
    tg_cli_say("%s\nSee `trainguard %s --help`.", text.data, command->name);
    exit(command->usage_exit);
}

static const tg_option *find(const tg_command *command, const char *word) {
    size_t length = strcspn(word, "=");
    TG_EACH_OPTION (option, command->options) {
        if ((strncmp(word, option->name, length) == 0 && !option->name[length]) ||
            (option->letter && strcmp(word, option->letter) == 0))
            return option;
    }
    tg_cli_usage_error(command, "%s has no option %.*s", command->name, (int)length, word);
}

int tg_cli_parse(const tg_command *command, char **arguments) {
    int operands = 0;
    bool options_ended = false;
    TG_EACH_OPTION (option, command->options)
        if (option->preset)
            tg_option_store(option, option->preset, NULL);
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
            else if (!tg_option_store(option, equals ? equals + 1 : *++word, &error))
                tg_cli_usage_error(command, "%s %s", option->name, error.text);
            *tg_option_source(option) = TG_FROM_FLAG;
        }
    }
    arguments[operands] = NULL;
    return operands;
}
