/* The reasoning: which failure counts, how evidence adds up, and what the supervisor's record means. */
#include "explain.h"
#include "model/verdict_json.h"
#include "report/verdict.h"

#define TRACEBACK "Traceback (most recent call last):\n  File \"train.py\", line 9, in main\n    step()\n"

static char buffer[1 << 16];

static const char *with_steps(const char *before, int steps, const char *after) {
    tg_text text = TG_TEXT(buffer);
    tg_text_add(&text, "%s", before);
    for (int i = 0; i < steps; i++)
        tg_text_add(&text, "step %d loss 0.5\n", i);
    tg_text_add(&text, "%s", after);
    return buffer;
}

static const char *in_full(const tg_verdict *verdict) {
    static char words[TG_REPORT_VERDICT_SIZE];
    tg_text text = TG_TEXT(words);
    tg_report_verdict_full(&text, verdict);
    return words;
}

static tg_outcome crash(tg_exit_kind kind, int64_t code, const char *words) {
    tg_outcome outcome = {.ended = TG_ENDED_CRASH, .phase = TG_PHASE_STEP, .exit = {kind, code, ""}};
    TG_FORMAT(outcome.exit.words, "%s", words);
    return outcome;
}

static void test_the_first_fault_counts_not_the_teardown(void) {
    const tg_verdict *verdict =
        explain("[rank2]: KeyError: 'label'\n"
                "[rank0]: torch.distributed.DistNetworkError: No route to host\n"
                "[rank1]: RuntimeError: Connection closed by peer\n"
                "[Rank 3] Watchdog caught collective operation timeout\n"
                "Sending process 7 closing signal SIGTERM\n"
                "Unable to shutdown process 7 via 15, forcefully exiting via Signals.SIGKILL\n"
                "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n",
                NULL);
    CHECK_CAUSE(verdict, "code.error");
    CHECK(verdict->evidence[0].line == 1 && verdict->confidence == TG_LIKELY);
}

static void test_a_cause_printed_late_beats_its_symptoms(void) {
    CHECK_CAUSE(explain("RuntimeError: DataLoader worker (pid 5) exited unexpectedly\n"
                        "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0\n",
                        NULL),
                "resource.host-memory");
}

static void test_a_failure_that_the_job_outlived_is_not_the_cause(void) {
    const char *caught = "torch.OutOfMemoryError: CUDA out of memory.\n";
    CHECK_CAUSE(explain(with_steps(caught, 20, TRACEBACK "KeyError: 'x'\n"), NULL), "code.error");
    const tg_verdict *verdict = explain(with_steps(caught, 400, ""), NULL);
    CHECK_CAUSE(verdict, "none");
    CHECK(verdict->confidence == TG_POSSIBLE &&
          verdict->alternatives[0].cause == TG_CAUSE_RESOURCE_GPU_MEMORY);
}

static void test_stdout_flushed_after_the_traceback_does_not_hide_it(void) {
    CHECK_CAUSE(explain(with_steps(TRACEBACK "KeyError: 'x'\n", 100, "ChildFailedError:\n"), NULL),
                "code.error");
}

static void test_a_loss_that_stays_nan_is_quoted_where_it_began(void) {
    tg_text text = TG_TEXT(buffer);
    for (int i = 1; i <= 1000; i++)
        tg_text_add(&text, "step %d loss: %s\n", i, i < 10 ? "0.5" : "nan");
    const tg_verdict *verdict = explain(buffer, NULL);
    CHECK_CAUSE(verdict, "code.numerics");
    CHECK(verdict->evidence[0].line == 10);
}

static void test_warnings_in_a_healthy_log_give_none(void) {
    const tg_verdict *verdict =
        explain(with_steps("io.py:13: UserWarning: could not load ops.so: undefined symbol: _ZN3c10\n"
                           "Exception ignored in: <function Loader.__del__>\n" TRACEBACK
                           "AssertionError: can only test a child process\n"
                           "ERROR could not reach the metrics server\n",
                           4, ""),
                NULL);
    CHECK_CAUSE(verdict, "none");
}

static void test_a_launchers_own_words_are_no_evidence(void) {
    CHECK_CAUSE(explain("[INFO] [launch.py:315:sigkill_handler] Killing subprocess 7\n"
                        "[ERROR] [launch.py:321:sigkill_handler] ['python'] exits with return code = -7\n",
                        NULL),
                "resource.shared-memory");
    CHECK_CAUSE(explain("WARNING:root:no fast kernels: ImportError: they are not built\n", NULL), "none");
}

static void test_a_hint_promotes_only_what_the_failure_admits(void) {
    const char *full = "| 80C P2 | 10990MiB / 11019MiB | 99% |\n";
    CHECK_CAUSE(explain(with_steps(full, 0, "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR\n"), NULL),
                "resource.gpu-memory");
    CHECK_CAUSE(explain(with_steps(full, 0, "NameError: name 'x' is not defined\n"), NULL), "code.error");
}

static void test_one_crash_told_three_ways_is_no_pattern(void) {
    const tg_verdict *verdict = explain("double free or corruption (out)\nFatal Python error: Aborted\n"
                                        "Fatal Python error: Segmentation fault\nexitcode: -11\n",
                                        NULL);
    CHECK_CAUSE(verdict, "library.runtime");
    CHECK(verdict->confidence == TG_POSSIBLE);
    CHECK_CAUSE(explain("a.cpp:1:1: internal compiler error: Segmentation fault\n", NULL),
                "library.compiler");
}

static void test_crashes_of_other_kinds_in_earlier_runs_point_to_the_cpu(void) {
    static tg_verdict earlier[2], verdict;
    earlier[0] = *explain("malloc(): corrupted top size\nSegmentation fault\n", NULL);
    earlier[1] = *explain("a.cpp:1:1: internal compiler error: in expand_expr\n", NULL);
    tg_outcome outcome = crash(TG_EXIT_FAULT, 139, "SIGSEGV (segmentation fault)");
    tg_diagnose_with_history(NULL, &outcome, earlier, 1, &verdict);
    CHECK_CAUSE(&verdict, "library.runtime");
    tg_diagnose_with_history(NULL, &outcome, earlier, 2, &verdict);
    CHECK_CAUSE(&verdict, "hardware.cpu");
    CHECK(verdict.alternatives[0].cause == TG_CAUSE_HARDWARE_RAM);
    CHECK_CONTAINS(in_full(&verdict), "in an earlier failure: a.cpp");
    tg_diagnose_with_history(read_text("KeyError: 'x'\n"), NULL, earlier, 2, &verdict);
    CHECK_CAUSE(&verdict, "code.error");
}

static void test_another_programs_crash_in_the_kernel_log_points_to_the_machine(void) {
    const char *job = "python3[9]: segfault at 8 ip 00007f10 error 4\n";
    CHECK_CAUSE(explain(with_steps(job, 0, "Segmentation fault\n"), NULL), "library.runtime");
    CHECK_CAUSE(explain(with_steps("cc1plus[7]: segfault at 0 ip 00a1 error 4\n", 0, job), NULL),
                "hardware.cpu");
}

static void test_an_unknown_error_is_guessed_from_its_words_and_no_more(void) {
    const tg_verdict *verdict = explain("FluxError: lost the RDMA link\n", NULL);
    CHECK_CAUSE(verdict, "network.interconnect");
    CHECK(verdict->confidence == TG_POSSIBLE && verdict->alternatives[0].cause == TG_CAUSE_CODE_ERROR);
    CHECK_CAUSE(explain("KeyError: 'RDMA'\n", NULL), "code.error");
    CHECK_CAUSE(explain("using the RDMA link\nTest Error: 0.25\n", NULL), "none");
}

static void test_a_full_disk_overrules_the_frameworks_message(void) {
    tg_outcome outcome = crash(TG_EXIT_CODE, 1, "exit code 1");
    outcome.disk_full = true;
    const tg_verdict *verdict = explain("RuntimeError: [enforce fail] unexpected pos 64 vs 0\n", &outcome);
    CHECK_CAUSE(verdict, "resource.disk");
    CHECK(verdict->confidence == TG_CERTAIN && verdict->evidence[0].line == 0);
    CHECK_CAUSE(explain("RuntimeError: std::bad_alloc\n", &outcome), "resource.disk");
}

static void test_ordinary_mistakes_are_errors_in_the_code(void) {
    static const char *const logs[] = {
        TRACEBACK "FileNotFoundError: [Errno 2] No such file or directory: 'a.yaml'\n",
        TRACEBACK "ModuleNotFoundError: No module named 'models'\n",
        TRACEBACK "AttributeError: module 'torch' has no attribute 'tensr'\n",
        TRACEBACK "AssertionError\n",
        TRACEBACK "__main__.BadConfig: no such optimiser\n",
        "usage: train.py [-h]\ntrain.py: error: unrecognized arguments: --lr\n",
        "python: can't open file '/a/trian.py': [Errno 2] No such file or directory\n",
        "  File \"train.py\", line 3\n    def f(:\nSyntaxError: invalid syntax\n",
    };
    tg_outcome outcome = crash(TG_EXIT_CODE, 1, "exit code 1");
    for (size_t i = 0; i < TG_COUNT(logs); i++)
        CHECK_CAUSE(explain(logs[i], &outcome), "code.error");
    CHECK_CAUSE(explain("", &outcome), "unknown");
    TG_FORMAT(outcome.exception, "BadConfig: no such optimiser");
    CHECK_CAUSE(explain("", &outcome), "code.error");
}

static void test_a_killed_loader_worker_is_no_error_in_the_code(void) {
    tg_outcome outcome = crash(TG_EXIT_CODE, 1, "exit code 1");
    TG_FORMAT(outcome.exception, "RuntimeError: DataLoader worker (pid 5) is killed by signal: Killed. ");
    CHECK_CAUSE(explain("", &outcome), "resource.host-memory");
    TG_FORMAT(outcome.exception, "RuntimeError: DataLoader worker (pid(s) 5) exited unexpectedly");
    CHECK_CAUSE(explain("", &outcome), "resource.host-memory");
    CHECK_CAUSE(explain("ERROR: Unexpected segmentation fault encountered in worker.\n", &outcome),
                "library.runtime");
}

static void test_a_lone_fault_is_only_possible_and_states_where(void) {
    tg_outcome outcome = crash(TG_EXIT_FAULT, 139, "SIGSEGV (segmentation fault)");
    outcome.fault =
        (tg_fault){.pid = 5, .code = 139, .address = 0x18, .offset = 0x2a, .core = 6, .module = "ops.so"};
    const tg_verdict *verdict = explain("Fatal Python error: Segmentation fault\n", &outcome);
    CHECK(verdict->confidence == TG_POSSIBLE);
    CHECK_TEXT(verdict->evidence[0].text, "the job ended with SIGSEGV (segmentation fault) inside a step: "
                                          "address 0x18, in ops.so+0x2a, on core 6");
    TG_FORMAT(outcome.fault.module, "libcuda.so.1");
    CHECK_CAUSE(explain("", &outcome), "environment.driver");
    outcome.fault.sent = true;
    CHECK_CAUSE(explain("Fatal Python error: Segmentation fault\n", &outcome), "external.signal");
}

static void test_a_hang_without_a_chain_is_unknown_and_states_where(void) {
    tg_outcome outcome = {.ended = TG_ENDED_HANG, .phase = TG_PHASE_DATA, .silent_seconds = 300};
    TG_FORMAT(outcome.stuck, "5 waiting for a lock at data.py:3\n6 running\n");
    const tg_verdict *verdict = explain("step 1 loss 0.5\n", &outcome);
    CHECK_CAUSE(verdict, "unknown");
    CHECK_TEXT(verdict->evidence[0].text, "nothing advanced for 5 min while waiting for a batch");
    CHECK_TEXT(verdict->evidence[1].text, "5 waiting for a lock at data.py:3");
}

static void test_each_kind_of_hang_has_a_cause_and_a_fix_and_a_doubt_makes_it_only_possible(void) {
    tg_outcome outcome = {.ended = TG_ENDED_HANG, .chain.lines = "-> one\n-> two\n"};
    for (int kind = 1; tg_chain_kind_name(kind); kind++) {
        outcome.chain.kind = (tg_chain_kind)kind;
        const tg_verdict *verdict = explain("", &outcome);
        CHECK(verdict->cause > TG_CAUSE_NONE && verdict->confidence < TG_CERTAIN && verdict->urgent_step[0]);
        CHECK_TEXT(verdict->evidence[2].text, "-> two");
    }
    outcome.chain.kind = TG_CHAIN_NO_PRODUCER;
    CHECK(explain("", &outcome)->confidence == TG_LIKELY);
    CHECK_CAUSE(explain("Traceback (most recent call last):\nKeyError: 'label'\n", &outcome), "code.error");
    CHECK(explain(TRACEBACK "RuntimeError: the writer gave up\n", &outcome)->urgent_step[0]);
    TG_FORMAT(outcome.chain.lines, "-> one\n" TG_CHAIN_DOUBT "it may be waiting for one of its threads\n");
    CHECK_CAUSE(explain("", &outcome), "code.deadlock");
    CHECK(explain("", &outcome)->confidence == TG_POSSIBLE);
}

static void test_a_bare_kill_does_not_prove_that_memory_ran_out(void) {
    tg_outcome outcome = crash(TG_EXIT_KILLED, 137, "SIGKILL (killed)");
    CHECK(explain("Killed\n", NULL)->confidence == TG_POSSIBLE);
    CHECK(explain("", &outcome)->confidence == TG_POSSIBLE);
    CHECK(explain("Killed\n", &outcome)->alternatives[0].cause == TG_CAUSE_EXTERNAL_SIGNAL);
}

static void test_a_warning_about_the_gpu_is_not_blamed_for_an_unrelated_error(void) {
    static const char *const warnings[][2] = {
        {"a.py:1: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old\n",
         "environment.driver"},
        {"a.py:1: UserWarning:\nCard with sm_120 is not compatible with the current PyTorch installation.\n",
         "environment.gpu-arch"}};
    for (size_t i = 0; i < TG_COUNT(warnings); i++) {
        const char *warning = warnings[i][0], *cause = warnings[i][1];
        CHECK_CAUSE(explain(with_steps(warning, 0, TRACEBACK "KeyError: 'label'\n"), NULL), "code.error");
        CHECK_CAUSE(explain(with_steps(warning, 0, TRACEBACK "OSError: Disk quota exceeded\n"), NULL),
                    "resource.disk");
        CHECK_CAUSE(explain(with_steps(warning, 0, TRACEBACK "ValueError: no GPUs found\n"), NULL), cause);
        CHECK_CAUSE(explain(warning, NULL), cause);
    }
    CHECK_CAUSE(explain(TRACEBACK "RuntimeError: The NVIDIA driver on your system is too old\n" TRACEBACK
                                  "KeyError: 'model'\n",
                        NULL),
                "environment.driver");
}

static void check_log(const char *log, const char *cause, tg_confidence confidence) {
    const tg_verdict *verdict = explain(log, NULL);
    CHECK_CAUSE(verdict, cause);
    CHECK(verdict->confidence == confidence);
}

#define TIME_LIMIT "slurmstepd: error: *** JOB 7 ON n3 CANCELLED AT 2025-01-01 DUE TO TIME LIMIT ***\n"

static void test_a_dead_job_is_not_blamed_on_those_who_waited_for_it(void) {
    check_log(TRACEBACK "KeyError: 'x'\n" TIME_LIMIT, "code.error", TG_POSSIBLE);
    check_log(TRACEBACK "RuntimeError: no samples left\n" TIME_LIMIT, "code.error", TG_POSSIBLE);
    check_log("Watchdog caught collective operation timeout\n" TIME_LIMIT, "code.collective-mismatch",
              TG_POSSIBLE);
    check_log(TRACEBACK "KeyError: 'x'\nNCCL WARN NET/IB : Got completion with error 12\n", "code.error",
              TG_POSSIBLE);
    CHECK_CAUSE(explain("failed (exitcode: -9)\nan error of type RendezvousConnectionError.\n", NULL),
                "resource.host-memory");
    CHECK_CAUSE(explain(with_steps(TRACEBACK "KeyError: 'x'\n", 2, TIME_LIMIT), NULL), "external.signal");
}

static void test_a_message_that_was_only_printed_yields_to_a_later_exception(void) {
    check_log("no fast kernels: ops.so: undefined symbol: _ZN3c10\n" TRACEBACK "KeyError: 'x'\n",
              "code.error", TG_POSSIBLE);
    CHECK_CAUSE(explain("ImportError: ops.so: undefined symbol: _ZN3c10\n" TRACEBACK "KeyError: 'x'\n", NULL),
                "environment.library-mismatch");
    CHECK_CAUSE(
        explain("job.sh: line 2: module: command not found\njob.sh: line 3: 44 Killed  python\n", NULL),
        "resource.host-memory");
}

static void test_a_kernel_line_after_a_typo_is_not_sure_to_be_its_cause(void) {
    CHECK(explain(TRACEBACK "NameError: x\nOut of memory: Killed process 4 (chrome)\n", NULL)->confidence ==
          TG_POSSIBLE);
}

static void test_a_job_that_trained_to_its_end_outlived_what_it_printed(void) {
    CHECK_CAUSE(explain(with_steps("checks skipped. ConnectionError: offline\n", 9, ""), NULL), "none");
    CHECK_CAUSE(explain(with_steps("CUDA out of memory.\n", 9, "3 epochs completed in 0.1 hours.\n"), NULL),
                "none");
    CHECK_CAUSE(explain(with_steps("", 9, "step 9 loss: nan\nTraining complete\n"), NULL), "code.numerics");
}

static void test_the_segfault_that_ends_a_crash_is_no_further_crash(void) {
    CHECK_CAUSE(explain("LLVM ERROR: bad cast\ndouble free or corruption (!prev) detected in the heap of "
                        "this process\nSegmentation fault\n",
                        NULL),
                "library.compiler");
}

static void test_nan_as_a_name_is_no_numerical_failure(void) {
    CHECK_CAUSE(explain("KeyError: nan\n", NULL), "code.error");
    CHECK_CAUSE(explain("OSError: cannot identify image file '/data/nan.jpg'\n", NULL), "code.error");
}

static void test_harmless_complaints_of_the_loader_and_linker_are_no_failure(void) {
    CHECK_CAUSE(
        explain(with_steps("ERROR: ld.so: object 'a.so' from LD_PRELOAD cannot be preloaded (cannot open "
                           "shared object file): ignored.\nld: cannot find -lcufile\n",
                           9, ""),
                NULL),
        "none");
}

static void test_the_brief_form_follows_the_house_layout(void) {
    tg_text text = TG_TEXT(buffer);
    tg_report_verdict_brief(&text, explain("OSError: [Errno 24] Too many open files\n", NULL));
    CHECK_TEXT(buffer, "  cause    too many open files (certain)\n"
                       "  because  OSError: [Errno 24] Too many open files\n");
}

static void test_a_verdict_survives_json(void) {
    static tg_verdict back;
    const tg_verdict *verdict = explain("\xff cuDNN error: CUDNN_STATUS_INTERNAL_ERROR \xe2\x96\x88\n", NULL);
    json_t *json = tg_verdict_to_json(verdict);
    CHECK(tg_verdict_from_json(json, &back) && back.evidence_count == 1);
    TG_FORMAT(buffer, "%s", in_full(verdict));
    CHECK_TEXT(in_full(&back), buffer);
    json_object_set_new(json, "cause", json_string("hardware.from-a-later-release"));
    CHECK(tg_verdict_from_json(json, &back) && back.cause == TG_CAUSE_UNKNOWN);
    CHECK(!tg_verdict_from_json(json_null(), &back));
    json_decref(json);
}

int main(void) {
    RUN(test_the_first_fault_counts_not_the_teardown);
    RUN(test_a_cause_printed_late_beats_its_symptoms);
    RUN(test_a_failure_that_the_job_outlived_is_not_the_cause);
    RUN(test_stdout_flushed_after_the_traceback_does_not_hide_it);
    RUN(test_a_loss_that_stays_nan_is_quoted_where_it_began);
    RUN(test_warnings_in_a_healthy_log_give_none);
    RUN(test_a_launchers_own_words_are_no_evidence);
    RUN(test_a_hint_promotes_only_what_the_failure_admits);
    RUN(test_one_crash_told_three_ways_is_no_pattern);
    RUN(test_crashes_of_other_kinds_in_earlier_runs_point_to_the_cpu);
    RUN(test_another_programs_crash_in_the_kernel_log_points_to_the_machine);
    RUN(test_an_unknown_error_is_guessed_from_its_words_and_no_more);
    RUN(test_a_full_disk_overrules_the_frameworks_message);
    RUN(test_ordinary_mistakes_are_errors_in_the_code);
    RUN(test_a_killed_loader_worker_is_no_error_in_the_code);
    RUN(test_a_lone_fault_is_only_possible_and_states_where);
    RUN(test_a_hang_without_a_chain_is_unknown_and_states_where);
    RUN(test_each_kind_of_hang_has_a_cause_and_a_fix_and_a_doubt_makes_it_only_possible);
    RUN(test_a_bare_kill_does_not_prove_that_memory_ran_out);
    RUN(test_a_warning_about_the_gpu_is_not_blamed_for_an_unrelated_error);
    RUN(test_a_dead_job_is_not_blamed_on_those_who_waited_for_it);
    RUN(test_a_message_that_was_only_printed_yields_to_a_later_exception);
    RUN(test_a_kernel_line_after_a_typo_is_not_sure_to_be_its_cause);
    RUN(test_a_job_that_trained_to_its_end_outlived_what_it_printed);
    RUN(test_the_segfault_that_ends_a_crash_is_no_further_crash);
    RUN(test_nan_as_a_name_is_no_numerical_failure);
    RUN(test_harmless_complaints_of_the_loader_and_linker_are_no_failure);
    RUN(test_the_brief_form_follows_the_house_layout);
    RUN(test_a_verdict_survives_json);
}
