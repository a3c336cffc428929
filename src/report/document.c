#include "report/document.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/words.h"
#include "process/secrets.h"

/* GitHub takes 65,536 characters, and counts a line's end as two. The rest is for the user's own words. */
enum { MOST_MARKDOWN = 60000, MOST_HTML = 1900000, LONGEST_TEXT = 16384, SHORTEST_TEXT = 64 };

#define SEAL "<!-- trainguard report %016llx -->\n"
enum { SEAL_SIZE = sizeof SEAL - sizeof "%016llx" + 16 };

static bool add_once(char ***names, const char *name, size_t length) {
    for (char **known = *names; known && *known; known++)
        if (strlen(*known) == length && memcmp(*known, name, length) == 0)
            return true;
    return !length || tg_words_add(names, "%.*s", (int)length, name);
}

/* Whole, and without its domain. */
static bool add_host(tg_scrub_names *names, const char *host) {
    return add_once(&names->hosts, host, strlen(host)) && add_once(&names->hosts, host, strcspn(host, "."));
}

/* The user whose home folder holds `path`. */
static bool add_owner(tg_scrub_names *names, const char *path) {
    static const char *const homes[] = {"/home/", "/Users/", "\\Users\\"};
    for (size_t i = 0; i < TG_COUNT(homes); i++) {
        const char *name = strstr(path, homes[i]);
        if (name && (name += strlen(homes[i])))
            return add_once(&names->users, name, strcspn(name, "/\\"));
    }
    return true;
}

static bool add_person(tg_scrub_names *names, const char *user, const char *home) {
    return add_once(&names->users, user, strlen(user)) && add_once(&names->homes, home, strlen(home)) &&
           add_owner(names, home);
}

/* Those of the run, and those of whoever reports on it, since an older journal has none. */
static bool find_people(tg_scrub_names *names, const tg_story *story) {
    const tg_history *history = story->history;
    bool ok = add_owner(names, history->settings.working_folder) && add_host(names, history->slurm.cluster);
    for (int i = 0; ok && i < history->attempt_count; i++) {
        const tg_platform *platform = &history->attempts[i].platform;
        ok = add_person(names, platform->user, platform->home) && add_host(names, platform->host) &&
             add_host(names, history->attempts[i].host);
    }
    for (int node = 0; ok && history->nodes && node < history->settings.node_count; node++)
        ok = add_host(names, history->nodes[node].host);
    char host[UV_MAXHOSTNAMESIZE];
    if (ok && uv_os_gethostname(host, &(size_t){sizeof host}) == 0)
        ok = add_host(names, host);
    uv_passwd_t self;
    if (ok && uv_os_get_passwd(&self) == 0) {
        ok = add_person(names, self.username, self.homedir);
        uv_os_free_passwd(&self);
    }
    return ok;
}

static tg_scrubber *open_scrubber(const tg_story *story, bool anonymous, tg_error *error) {
    tg_scrub_names names = {.anonymous = anonymous};
    /* A log of an earlier release can hold a secret's bare value. The shell that reports often has
     * the same. */
    tg_process_learn_secrets(story->history->settings.command);
    bool found = !anonymous || find_people(&names, story) || tg_fail_no_memory(error);
    tg_scrubber *scrubber = found ? tg_scrub_open(&names, error) : NULL;
    tg_words_free(&names.users);
    tg_words_free(&names.homes);
    tg_words_free(&names.hosts);
    return scrubber;
}

bool tg_document_write(tg_page *page, const tg_story *story, tg_error *error) {
    bool is_html = page->form == TG_PAGE_HTML;
    if (!(page->scrubber = open_scrubber(story, !is_html, error)))
        return false;
    /* How much a text grows by escaping is known only once it is written. */
    for (page->longest = LONGEST_TEXT;; page->longest /= 2) {
        page->length = 0;
        (is_html ? tg_document_add_html : tg_document_add_markdown)(page, story);
        bool can_shrink = page->longest > (is_html ? LONGEST_TEXT / 16 : SHORTEST_TEXT);
        if (page->length <= (is_html ? MOST_HTML : MOST_MARKDOWN) || !can_shrink)
            break;
    }
    tg_scrub_close(page->scrubber);
    page->scrubber = NULL;
    tg_page_add(page, SEAL, (unsigned long long)tg_text_hash(TG_HASH_START, page->data, page->length));
    return !page->failed || tg_fail_no_memory(error);
}

bool tg_document_is_untouched(const char *bytes, size_t size) {
    char seal[SEAL_SIZE + 1];
    if (size < SEAL_SIZE)
        return false;
    TG_FORMAT(seal, SEAL, (unsigned long long)tg_text_hash(TG_HASH_START, bytes, size - SEAL_SIZE));
    return memcmp(bytes + size - SEAL_SIZE, seal, SEAL_SIZE) == 0;
}
