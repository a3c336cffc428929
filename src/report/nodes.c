#include "report/nodes.h"

#include <math.h>

#include "base/json.h"

enum { USUAL_ROWS = 8, MOST_ROWS = 32 };

static void add_state(tg_text *text, const tg_node *node, double now) {
    static const char *const words[] = {"has not joined", "waiting for the others", "running", "ended",
                                        "down"};
    tg_text_add(text, "%s", words[node->state]);
    if (node->step != TG_NO_STEP && node->state != TG_NODE_WAITING)
        tg_text_add(text, " at step %s", tg_text_count(node->step).text);
    if (node->state == TG_NODE_RUNNING)
        tg_text_add(text, ", %s", tg_phase_description(node->phase));
    if (node->state == TG_NODE_DOWN)
        tg_text_add(text, ", last heard of %s ago", tg_text_duration(fmax(0, now - node->heard)).text);
}

void tg_report_nodes(tg_text *text, const tg_history *history, double now) {
    int rows = 0, count = history->nodes ? history->settings.node_count : 0;
    for (int i = 0; i < count; i++) {
        const tg_node *node = &history->nodes[i];
        bool is_missing = node->state == TG_NODE_DOWN || node->state == TG_NODE_ABSENT;
        if (rows >= (is_missing ? MOST_ROWS : USUAL_ROWS))
            continue;
        tg_text_add(text, "\n  %-8s %d%s%s: ", rows++ ? "" : "nodes", node->number,
                    node->host[0] ? " on " : "", node->host);
        add_state(text, node, now);
    }
    if (rows < count)
        tg_text_add(text, "\n           and %d more, which --json lists", count - rows);
}

json_t *tg_report_nodes_json(const tg_history *history) {
    json_t *all = json_array();
    for (int i = 0; history->nodes && i < history->settings.node_count; i++) {
        const tg_node *node = &history->nodes[i];
        bool joined = node->state != TG_NODE_ABSENT;
        json_array_append_new(all, json_pack("{s:i, s:o, s:s, s:o, s:s, s:o}", "number", node->number, "host",
                                             joined ? tg_json_text(node->host) : json_null(), "state",
                                             tg_node_state_name(node->state), "step",
                                             tg_json_from(node->step, 0), "phase", tg_phase_name(node->phase),
                                             "heard", joined ? json_real(node->heard) : json_null()));
    }
    return all;
}
