#include "supervise/helpers.h"

#include "gpu/board.h"
#include "ledger/held.h"
#include "os/dump.h"
#include "os/file_access.h"
#include "snapshot/work.h"
#include "store/store.h"

static void tend(void *request, void *answer) {
    tg_file_access_join(((const tg_store_request *)request)->run_folder);
    tg_file_access_take();
    tg_store_update(request, answer);
    tg_file_access_end();
}

static void write_stacks(void *request, void *answer) {
    tg_stacks_order *order = request;
    tg_stacks_summary *summary = answer;
    *tg_secret_values_known() = order->secrets;
    for (int i = 0; i < order->count; i++)
        order->processes[i].label = order->labels[i];
    tg_stacks_write(order->processes, (size_t)order->count, order->capture, order->path, summary->text,
                    sizeof summary->text, NULL);
}

static void write_dump(void *request, void *answer) {
    const tg_dump_order *order = request;
    *(bool *)answer = tg_dump_write(order->pid, order->fault.pid ? &order->fault : NULL, order->path, NULL);
}

static void watch_gpus(void *request, void *answer) {
    (void)answer;
    tg_gpu_board_serve(((tg_gpu_order *)request)->board);
}

static void check_snapshot(void *request, void *answer) {
    tg_snapshot_check(request, answer);
}

static void write_snapshot(void *request, void *answer) {
    tg_snapshot_write(request, answer);
}

static void hold_files(void *request, void *answer) {
    tg_held_serve(request, answer);
}

const tg_helper tg_store_helper = {"tend", sizeof(tg_store_request), sizeof(tg_store_answer), tend};
const tg_helper tg_stacks_helper = {"stacks", sizeof(tg_stacks_order), sizeof(tg_stacks_summary),
                                    write_stacks};
const tg_helper tg_dump_helper = {"dump", sizeof(tg_dump_order), sizeof(bool), write_dump};
const tg_helper tg_gpu_helper = {"gpu", sizeof(tg_gpu_order), sizeof(char), watch_gpus};
const tg_helper tg_snapshot_check_helper = {"check-snapshot", sizeof(tg_snapshot_order),
                                            sizeof(tg_snapshot_result), check_snapshot};
const tg_helper tg_snapshot_write_helper = {"write-snapshot", sizeof(tg_snapshot_order),
                                            sizeof(tg_snapshot_result), write_snapshot};
const tg_helper tg_files_helper = {"files", sizeof(tg_held_request), sizeof(tg_held_answer), hold_files};
const tg_helper *const tg_helpers[] = {
    &tg_store_helper,          &tg_stacks_helper,         &tg_dump_helper,  &tg_gpu_helper,
    &tg_snapshot_check_helper, &tg_snapshot_write_helper, &tg_files_helper, NULL};
