#include "ledger/date.h"

#include "disk/durable.h"

/* An answer is given again only if it shows in the path of one of the job's files, and only if the script has
 * asked for that format once. With several answers, a script that skips its finished stages would get the
 * folder of one of those. */
static const char script[] =
    "#!/bin/sh\n"
    "# trainguard's stand-in for date, which gives a restarted script the same name for its folder.\n"
    "here=${0%/*}\n"
    "PATH=:$PATH:\n"
    "while [ \"$PATH\" != \"${PATH#*\":$here:\"}\" ]; do PATH=${PATH%%\":$here:\"*}:${PATH#*\":$here:\"}; "
    "done\n"
    "PATH=${PATH#:} PATH=${PATH%:}\n"
    "case \"$TRAINGUARD_ATTEMPT $*\" in [0-9]*' +'* | [0-9]*' -I'*) ;; *) exec date \"$@\" ;; esac\n"
    "case \" $*\" in *' -'[drfs]* | *' --'[drfs]*) exec date \"$@\" ;; esac\n"
    "kept=$here/$(printf %s \"$*\" | cksum | tr -dc 0-9)\n"
    "if [ -e \"$kept.several\" ] || ! mkdir \"$kept.$TRAINGUARD_ATTEMPT\" 2>/dev/null; then\n"
    "    true 2>/dev/null >\"$kept.several\"\n"
    "    exec date \"$@\"\n"
    "fi\n"
    "if [ -s \"$kept\" ] && cat \"$here\"/../ledger \"$here\"/../held-*/list 2>/dev/null | cut -d ' ' -f 10 "
    "|\n"
    "    sed 's/%20/ /g' | grep -qF -f \"$kept\"; then\n"
    "    exec cat \"$kept\"\n"
    "fi\n"
    "answer=$(date \"$@\") || exit\n"
    "printf '%s\\n' \"$answer\" 2>/dev/null >\"$kept\"\n"
    "printf '%s\\n' \"$answer\"\n";

bool tg_date_install(char *out, const char *files) {
    char path[TG_PATH_MAX];
    tg_file_info shell;
    return tg_file_describe("/bin/sh", &shell, NULL) && files[0] == '/' &&
           tg_path_join(out, files, "bin", NULL) && tg_folder_ensure(out, NULL) &&
           tg_path_join(path, out, "date", NULL) && tg_durable_write(path, script, sizeof script - 1, NULL) &&
           tg_file_copy_permissions("/bin/sh", path, NULL);
}
