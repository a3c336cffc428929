/* Does one task of the helper that holds a job's files, so that a test can kill it at each of its operations.
 * Usage, in the job's working folder: held_driver secure|settle|pass RUN ATTEMPT STEP */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ledger/held.h"
#include "os/clock.h"

int main(int count, char **arguments) {
    static tg_held_request request;
    static tg_held_answer answer;
    if (count != 5 || !tg_path_resolve(request.run_folder, arguments[2], NULL) ||
        !tg_path_resolve(request.working_folder, ".", NULL))
        return 2;
    request.task = strcmp(arguments[1], "secure") == 0 ? TG_HELD_SECURE
                   : strcmp(arguments[1], "pass") == 0 ? TG_HELD_PASS
                                                       : TG_HELD_SETTLE;
    TG_FORMAT(request.own_folder, "%s", request.run_folder);
    request.attempt = (int32_t)strtol(arguments[3], NULL, 10);
    request.step = strtol(arguments[4], NULL, 10);
    request.attempt_ended = tg_clock_wall();
    request.looks_around = true;
    tg_held_serve(&request, &answer);
    puts(answer.error.text);
    return !answer.ok;
}
