#include "model/node.h"

#include <stddef.h>

const char *tg_node_state_name(int state) {
    static const char *const names[] = {"absent", "waiting", "running", "left", "down", NULL};
    return names[state];
}
