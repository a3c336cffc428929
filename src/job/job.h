/* libtrainguard: the part that is loaded into the job. The Python layer calls the exported functions through
 * ctypes; it ships with this library, so they are no public API. Before a successful attach, all do nothing.
 * Returned text stays valid for the life of the process. */
#pragma once

#include "channel/channel.h"

/* Joins the supervisor named in the environment; call it again in a forked child. Returns NULL, or why not.
 */
TG_EXPORT const char *tg_job_attach(void);
/* Before that, for a standby, which learns the channel's name late. */
TG_EXPORT void tg_job_open(const char *name);
/* This process is a loader worker, and PyTorch has just replaced its fault handlers. */
TG_EXPORT void tg_job_become_worker(void);

/* Progress. Each of these is also a sign of life. */
TG_EXPORT void tg_job_enter(int phase);
TG_EXPORT void tg_job_beat(void);
void tg_job_batch(void);
TG_EXPORT void tg_job_forward(int training);
/* Counts an update of the weights. Returns 1 when the step is to be recorded (job/probe.h). */
TG_EXPORT int tg_job_step(void);
TG_EXPORT int64_t tg_job_get_step(void);
TG_EXPORT int tg_job_saves(void);
TG_EXPORT void tg_job_set_step(int64_t step);

/* The plan. Without a resume point the step is -1 and the texts are empty. */
TG_EXPORT int tg_job_attempt(void);
TG_EXPORT const char *tg_job_run_folder(void);
TG_EXPORT int64_t tg_job_resume_step(void);
TG_EXPORT double tg_job_resume_time(void);
TG_EXPORT int tg_job_is_edited(void);
TG_EXPORT const char *tg_job_resume_label(void);
TG_EXPORT const char *tg_job_resume_checkpoint(void);
TG_EXPORT const char *tg_job_resume_sidecar(void);

/* An adapter's word on the resume (a tg_resume). TG_RESUME_EXACT only says that it has no doubts: the
 * supervisor compares the steps. After TG_RESUME_FAILED the supervisor ends the job. */
TG_EXPORT void tg_job_resumed(int resume, const char *detail);
/* The supervisor prints and journals it; the same text only once an attempt. */
TG_EXPORT void tg_job_notice(const char *text);
/* The lines that would make a hand-written loop resume. They are shown only if the job fails. */
TG_EXPORT void tg_job_advise(const char *lines);
TG_EXPORT void tg_job_exception(const char *title, const char *place, const char *traceback);
/* The script has ended, with this exit code; only the interpreter's shutdown is left. */
TG_EXPORT void tg_job_exiting(int code);
/* The process is about to end at once by its own call, as with os._exit. */
TG_EXPORT void tg_job_leave(int code);
/* A framework has left its training early because of a signal, so an exit with 0 does not mean the end. */
TG_EXPORT void tg_job_cut_short(const char *why);

/* Remedies (docs/remedies.md). An offer says that one could apply if the job failed now, and replaces an
 * earlier offer of that name. It never waits, and outlives a crash. Its argument has no spaces and under
 * TG_REMEDY_ARGUMENT bytes, and may be NULL. */
TG_EXPORT void tg_job_offer(const char *name, const char *argument);
/* Confirms that a remedy in force took effect, or says why it could not. Once is enough. */
TG_EXPORT void tg_job_remedied(const char *name, int took_effect, const char *detail);

/* For Windows. As in os/file_access.h; and the columns or lines of the console that a standard stream's pipe
 * leads to, or 0. */
TG_EXPORT int tg_job_file_access_take(void);
TG_EXPORT void tg_job_file_access_end(void);
TG_EXPORT int tg_job_console_size(int descriptor, int lines);

/* For the library's other files. The first two are NULL when not attached. */
tg_channel *tg_job_channel(void);
tg_progress *tg_job_progress(void);
/* An event with this process's details filled in, for tg_channel_send; may be NULL. */
tg_event *tg_job_begin_event(tg_event_kind kind);
/* Call when a save has been committed. */
void tg_job_count_save(void);
/* Sends a fault with the Python stacks. Safe in a signal handler. */
void tg_job_report_fault(const tg_fault *fault);
