/* Windows does not say which process reads a pipe. */
#include "os/pipeline.h"

void tg_pipeline_find_logs(tg_pipeline_visit *visit) {
    (void)visit;
}
