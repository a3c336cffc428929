#include "report/remedies.h"
#include "cli/commands.h"

static struct { bool json; } given;

static const tg_option options[] = {
    {.name = "--json", .flag = &given.json, .help = "print it as JSON"},
    {0},
};

static int remedies(char **arguments) {
    if (tg_cli_parse(&tg_command_remedies, arguments) > 0)
        tg_cli_usage_error(&tg_command_remedies,
                           "remedies takes no operand; `trainguard status` shows a run's");

    const tg_remedy_book *book = tg_remedy_all();
    json_t *list = given.json ? json_array() : NULL;
    for (const tg_remedy *remedy = book->all; remedy < book->all + book->count; remedy++) {
        tg_text text = TG_TEXT_OF(2048);
        if (given.json) {
            json_array_append_new(list, tg_report_remedy_json(remedy));
            continue;
        }
        if (remedy > book->all && remedy->family != remedy[-1].family)
            tg_text_add(&text, "\n");
        tg_report_remedy(&text, remedy);
        tg_cli_print(TG_STANDARD_OUTPUT, &text);
    }
    if (given.json)
        tg_cli_print_json(list);
    return 0;
}

const tg_command tg_command_remedies = {
    .name = "remedies",
    .summary = "list the workarounds that `run` can apply",
    .usage = "[--json]",
    .about = "Lists every remedy, with what it changes and what it costs. Within a group, `run` tries them "
             "in this order, one at a time.",
    .options = options,
    .examples = "trainguard remedies\n"
                "trainguard run --with-remedy fewer-workers=2 --without-remedy no-cudnn -- python train.py\n",
    .usage_exit = TG_EXIT_OWN_FAILURE,
    .main = remedies,
};
