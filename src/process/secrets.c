#include "process/secrets.h"

#include <uv.h>

#include "base/secrets.h"

void tg_process_learn_secrets(char *const *command) {
    uv_env_item_t *items;
    int count;
    if (command)
        tg_secrets_learn_command(command);
    if (uv_os_environ(&items, &count) != 0)
        return;
    for (int i = 0; i < count; i++)
        tg_secrets_learn_variable(items[i].name, items[i].value);
    uv_os_free_environ(items, count);
}
