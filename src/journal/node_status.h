/* The file in which a node keeps its status (docs/reference/formats.md). `folder` is the run folder. These
 * can block. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/fields.h"
#include "model/node_status.h"

/* The caller releases the result. */
json_t *tg_node_status_to_json(const tg_node_status *status);
void tg_node_status_from_json(const json_t *json, tg_node_status *status);

/* Leaves `status` alone when it fails. */
bool tg_node_status_read(const char *folder, int node, tg_node_status *status, tg_error *error);
/* Replaces the file in one step, after counting a beat. `lead`, unless NULL, receives how far the folder's
 * clock is ahead of ours; 0 where they seem to agree. */
bool tg_node_status_write(const char *folder, int node, tg_node_status *status, double *lead,
                          tg_error *error);

/* A decision holds a resume point too. */
extern const tg_field tg_resume_point_fields[];
