/* A bounded queue of writes, with one thread that carries them out in order. Whoever puts a write on it never
 * waits for a pipe, a disk or a lock. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct tg_writer tg_writer;

/* Runs on the writer's thread, with a copy of the bytes that is aligned for any type. */
typedef void tg_write(void *context, const void *bytes, size_t size);

/* `capacity` bounds the bytes that wait. Returns NULL when memory or threads have run out. */
tg_writer *tg_writer_open(size_t capacity);
/* Returns false, with nothing queued, when the queue is full. An empty queue takes a write of any size. */
bool tg_writer_put(tg_writer *writer, tg_write *write, void *context, const void *bytes, size_t size);
/* Waits until all that is queued has been written. Returns false as soon as one write has taken `patience`
 * seconds, so a writer that has stalled costs no further wait. */
bool tg_writer_flush(tg_writer *writer, double patience);
/* Whether the present write has taken `patience` seconds. */
bool tg_writer_is_stalled(tg_writer *writer, double patience);
/* Waits until all is written, however long that takes, and frees the writer. */
void tg_writer_close(tg_writer *writer);
