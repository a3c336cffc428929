/* Records the checksum of each file named, as the in-job library does after a save. */
#include <stdio.h>

#include "formats/checksum.h"

int main(int count, char **arguments) {
    tg_error error;
    for (int at = 1; at < count; at++)
        if (!tg_checksum_record(arguments[at], NULL, &error)) {
            fprintf(stderr, "%s\n", error.text);
            return 1;
        }
    return 0;
}
