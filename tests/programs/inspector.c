/* Prints, as JSON lines, what the supervisor can see of another process.
 *
 *     inspector process|thread|python|sample|exit PID[:VERSION:FLAGS:RUNTIME:INTERPRETER] [NUMBER]
 *     inspector capture CAPTURE PID...
 *     inspector report CAPTURE PATH PID[:...]...     the first is the trainer; prints the summary as text
 */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "os/clock.h"
#include "os/fault.h"
#include "os/inspect.h"
#include "pystack/stack.h"
#include "watch/stacks.h"

static bool print(json_t *value) {
    json_dumpf(value, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
    return true;
}

static int64_t parse_process(char *at, tg_python_root *root) {
    uint64_t part[5] = {0};
    for (int i = 0; i < 5 && *at; i++)
        part[i] = strtoull(at + (i > 0), &at, 10);
    *root = (tg_python_root){(uint32_t)part[1], (uint32_t)part[2], part[3], part[4]};
    return (int64_t)part[0];
}

static bool print_process(int64_t pid) {
    tg_process_activity seen;
    char command[256];
    return tg_inspect_process(pid, &seen) && tg_inspect_command(pid, command, sizeof command) &&
           print(json_pack("{ss ss sI sf sI sb sb}", "name", seen.name, "command", command, "parent",
                           (json_int_t)seen.parent, "cpu", seen.cpu_seconds, "io", (json_int_t)seen.io_bytes,
                           "stopped", seen.stopped, "traced", seen.traced));
}

static bool print_thread(int64_t pid, int64_t thread) {
    tg_thread_activity seen;
    return tg_inspect_thread(pid, thread, &seen) &&
           print(json_pack("{ss sf}", "wait", tg_wait_words(seen.wait), "seconds", seen.seconds));
}

static bool print_frame(void *context, const tg_python_frame *frame) {
    (void)context;
    return print(json_pack("[I b i s i s]", (json_int_t)frame->thread, frame->is_main, frame->depth,
                           frame->file, frame->line, frame->function));
}

static bool count_frame(void *count, const tg_python_frame *frame) {
    (void)frame;
    ++*(int *)count;
    return true;
}

static bool print_walk_cost(int64_t pid, const tg_python_root *root, int walks) {
    int frames = 0;
    double start = tg_clock_now();
    for (int i = 0; i < walks; i++)
        tg_python_walk(pid, root, count_frame, &frames);
    return print(json_pack("{si sf}", "frames", frames / walks, "seconds", (tg_clock_now() - start) / walks));
}

static bool print_samples(int64_t pid, int count) {
    for (tg_register_sample sample; count-- > 0; tg_clock_sleep(0.002))
        if (tg_inspect_registers(pid, 0, &sample))
            print(json_pack("{sI sb}", "state", (json_int_t)sample.state, "gpu", sample.in_gpu_driver));
    return true;
}

static bool run(const char *mode, int64_t pid, const tg_python_root *root, int number) {
    if (strcmp(mode, "process") == 0)
        return print_process(pid);
    if (strcmp(mode, "thread") == 0)
        return print_thread(pid, number);
    if (strcmp(mode, "python") == 0)
        return number ? print_walk_cost(pid, root, number) : tg_python_walk(pid, root, print_frame, NULL);
    if (strcmp(mode, "sample") == 0)
        return print_samples(pid, number);
    return strcmp(mode, "exit") == 0 && tg_fault_force_exit(pid, number);
}

static bool take_stacks(const char *capture, const char *path, int count, char **names) {
    tg_stacks_process processes[32] = {0};
    if (count > (int)TG_COUNT(processes))
        return false;
    for (int i = 0; i < count; i++) {
        processes[i].pid = parse_process(names[i], &processes[i].python);
        processes[i].label = i ? "loader worker" : "trainer";
    }
    char summary[800] = "";
    tg_error error;
    bool done =
        path ? tg_stacks_write(processes, (size_t)count, capture, path, summary, sizeof summary, &error)
             : tg_stacks_capture(processes, (size_t)count, capture, &error);
    puts(summary);
    if (!done)
        fprintf(stderr, "%s\n", error.text);
    return done;
}

int main(int count, char **arguments) {
    if (count < 3)
        return 2;
    if (strcmp(arguments[1], "capture") == 0)
        return !take_stacks(arguments[2], NULL, count - 3, arguments + 3);
    if (strcmp(arguments[1], "report") == 0 && count > 3)
        return !take_stacks(arguments[2], arguments[3], count - 4, arguments + 4);
    tg_python_root root;
    int64_t pid = parse_process(arguments[2], &root);
    return !run(arguments[1], pid, &root, count > 3 ? (int)strtol(arguments[3], NULL, 10) : 0);
}
