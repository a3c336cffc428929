#include "base/secret_search.h"

#include <ctype.h>
#include <string.h>

#include "base/error.h"

enum { LONGEST_VALUE = 8192, LONGEST_LOGIN = 512, NEARBY = 200, SAME_SCOPE = 32768, SHORTEST_IN_PROSE = 16 };

#define COOKIES " cookie set-cookie "
#define SCHEMES " apikey basic bearer key negotiate token "

/* Each `find_` function looks at one place of the text. If a secret starts there, or a name that is followed
 * by one, it sets `found` and returns true. */

static bool is_among(char byte, const char *bytes) {
    return byte && strchr(bytes, byte);
}

/* NUL outside the text. */
static char peek(const tg_secret_search *self, const char *at, ptrdiff_t offset) {
    if (offset < self->text.start - at || offset >= self->text.end - at)
        return '\0';
    return at[offset];
}

static tg_span after(const tg_secret_search *self, const char *at, ptrdiff_t most) {
    return (tg_span){at, self->text.end - at > most ? at + most : self->text.end};
}

static tg_span before(const tg_secret_search *self, const char *at, ptrdiff_t most) {
    return (tg_span){at - self->text.start > most ? at - most : self->text.start, at};
}

static const char *skip(const tg_secret_search *self, const char *at, const char *bytes) {
    while (is_among(peek(self, at, 0), bytes))
        at++;
    return at;
}

static const char *skip_until(tg_span span, const char *bytes) {
    while (span.start < span.end && *span.start && !strchr(bytes, *span.start))
        span.start++;
    return span.start;
}

static bool accept(tg_secret_search *self, tg_secrecy secrecy, tg_span value) {
    if (!tg_secrecy_covers(secrecy, value))
        return false;
    self->found = value;
    return true;
}

/* Also after the "\n" of a string's repr, and the "%2F" of a URL. */
static bool starts_word(const tg_secret_search *self, const char *at) {
    return !isalnum((unsigned char)peek(self, at, -1)) ||
           (peek(self, at, -2) == '\\' && is_among(at[-1], "nrt")) ||
           (peek(self, at, -3) == '%' && isxdigit((unsigned char)at[-2]) && isxdigit((unsigned char)at[-1]));
}

static bool find_token(tg_secret_search *self, const char *at) {
    static const struct {
        const char *start, *others; /* what it has besides letters and digits */
        int shortest;               /* after its start */
    } shapes[] = {
        {"hf_", "", 30},       {"ghp_", "", 30},     {"gho_", "", 30},         {"ghu_", "", 30},
        {"ghs_", "", 30},      {"ghr_", "", 30},     {"github_pat_", "_", 20}, {"wandb_v1_", "_", 20},
        {"npm_", "", 36},      {"glpat-", "_-", 20}, {"sk-", "_-", 20},        {"xox", "-", 22},
        {"xapp-", "-", 20},    {"pypi-", "_-", 20},  {"nvapi-", "_-", 20},     {"sk_live_", "", 16},
        {"rk_live_", "", 16},  {"sk_test_", "", 16}, {"AKIA", "", 16},         {"ASIA", "", 16},
        {"AIza", "_-", 35},    {"ya29.", "_-", 20},  {"eyJ", "_-.", 30},       {"gsk_", "", 30},
        {"r8_", "", 30},       {"dapi", "", 32},     {"dckr_pat_", "_-", 20},  {"xai-", "", 30},
        {"GOCSPX-", "_-", 20}, {"hvs.", "_-", 24},   {"api_org_", "", 30},     {"SG.", "_-.", 60},
    };
    for (size_t i = 0; i < TG_COUNT(shapes); i++) {
        if (*at != shapes[i].start[0] || !tg_span_starts_with(after(self, at, NEARBY), shapes[i].start))
            continue;
        tg_span rest = after(self, at + strlen(shapes[i].start), LONGEST_VALUE);
        rest.end = tg_span_skip_word(rest, shapes[i].others);
        /* Words with dashes between them, as in sk-learn-baseline-for-2024, are a name. */
        bool has_capital = skip_until(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") < rest.end;
        if (rest.end - rest.start >= shapes[i].shortest &&
            (has_capital || !tg_span_find(rest, "-") || tg_secrecy_covers(TG_SECRET_IF_RANDOM, rest)))
            return accept(self, TG_SECRET_ALWAYS, (tg_span){at, rest.end});
    }
    return false;
}

static bool find_private_key(tg_secret_search *self, const char *at) {
    static const char last_line[] = "-----END ";
    if (!tg_span_starts_with(after(self, at, NEARBY), "-----BEGIN ") ||
        !tg_span_find(after(self, at, 50), "PRIVATE KEY"))
        return false;
    tg_span rest = {at, skip_until((tg_span){at, self->text.end}, "")};
    const char *end = tg_span_find(rest, last_line);
    if (end)
        rest.end = skip(self, skip_until((tg_span){end + strlen(last_line), rest.end}, "-\n"), "-");
    self->found = rest;
    return true;
}

/* `at` is just past "://". A password may hold a slash or an @, but host:8080/a@b has none. */
static bool find_login(tg_secret_search *self, const char *at) {
    tg_span url = {at, skip_until(after(self, at, LONGEST_LOGIN), " \t\r\n\"")};
    const char *slash = skip_until(url, "/"), *colon = skip_until(url, ":"), *end = NULL;
    for (const char *each = at; each < slash; each++)
        end = *each == '@' ? each : end;
    if (!end && colon < slash && skip(self, colon + 1, "0123456789") != slash)
        end = tg_span_find((tg_span){colon, url.end}, "@");
    if (!end || !(colon < end ? tg_secrecy_covers(TG_SECRET_ALWAYS, (tg_span){colon + 1, end})
                              : tg_secrecy_covers(TG_SECRET_IF_RANDOM, (tg_span){at, end})))
        return false;
    self->found = (tg_span){at, end};
    return true;
}

/* Whoever has such an address can post to it. `at` is just past "://". */
static bool find_webhook(tg_secret_search *self, const char *at) {
    static const char *const services[] = {"hooks.slack.com/", "/api/webhooks/",      "api.telegram.org/",
                                           "ntfy.sh/",         "webhook.office.com/", "hooks.zapier.com/",
                                           "hc-ping.com/",     "maker.ifttt.com/"};
    static const char *const paths[] = {"/hook/", "/hooks/", "/webhook/", "/webhooks/"};
    tg_span url = {at, skip_until(after(self, at, LONGEST_LOGIN), " \t\r\n\"'")};
    const char *part;
    for (size_t i = 0; i < TG_COUNT(services); i++)
        if ((part = tg_span_find(url, services[i])))
            return accept(self, TG_SECRET_ALWAYS, (tg_span){part + strlen(services[i]), url.end});
    for (size_t i = 0; i < TG_COUNT(paths); i++)
        if ((part = tg_span_find(url, paths[i])))
            return accept(self, TG_SECRET_IF_RANDOM, (tg_span){part + strlen(paths[i]), url.end});
    return false;
}

/* Whether the byte at `at` leads to the next name of a query or a connection string. */
static bool starts_next_field(const tg_secret_search *self, const char *at) {
    if (!is_among(*at, "&;,"))
        return false;
    const char *end = tg_span_skip_word(after(self, at + 1, NEARBY), "_-. ");
    return end > at + 1 && is_among(peek(self, end, 0), *at == ',' ? "=:" : "=");
}

/* A value without quotes. One that `fills_word` ends only with that word of the command. */
static tg_span bare_value(const tg_secret_search *self, const char *start, bool fills_word) {
    const char *at = start, *limit = after(self, start, LONGEST_VALUE).end;
    for (; at < limit && *at && !starts_next_field(self, at); at++)
        if (!fills_word && (isspace((unsigned char)*at) || (*at == '<' && peek(self, at, 1) == '/') ||
                            (is_among(*at, "\"'") && !isalnum((unsigned char)peek(self, at, 1)))))
            break;
    while (!fills_word && at > start && is_among(at[-1], ",;:)]}\\"))
        at--;
    return (tg_span){start, at};
}

/* Also as in b'...', Secret('...'), and the \"...\" of JSON within JSON. False if no quote opens at `at`. */
static bool quoted_value(const tg_secret_search *self, const char *at, tg_span *value) {
    const char *word = tg_span_skip_word(after(self, at, 20), "");
    if (peek(self, word, 0) == '(' && tg_span_is_among((tg_span){at, word}, " secret secretstr str "))
        at = word + 1;
    else if (tg_span_is_among((tg_span){at, word}, " b f r u "))
        at = word;
    bool is_nested = peek(self, at, 0) == '\\';
    char quote = peek(self, at, is_nested);
    if (!is_among(quote, "\"'"))
        return false;
    *value = after(self, at + is_nested + 1, LONGEST_VALUE);
    for (at = value->start; at < value->end && *at && *at != quote && *at != '\n'; at++)
        at += !is_nested && *at == '\\' && at + 1 < value->end && at[1];
    value->end = at - (is_nested && at > value->start && at[-1] == '\\');
    return true;
}

/* Code gives a name the value of a call, an attribute or a variable. A variable is named elsewhere too. */
static bool is_expression(const tg_secret_search *self, tg_span value) {
    tg_span name = {value.start, tg_span_skip_word(value, "_")};
    char next = peek(self, name.end, 0);
    if (name.start == name.end)
        return is_among(next, "([{");
    if (is_among(next, "([") ||
        tg_span_is_among(name, " any args await bytes cfg config lambda not os self str "))
        return true;
    if (next == '.')
        return tg_span_find(value, "(") || !tg_secrecy_covers(TG_SECRET_IF_RANDOM, value);
    if (name.end != value.end || isdigit((unsigned char)*name.start) ||
        tg_secrecy_covers(TG_SECRET_IF_RANDOM, value))
        return false;
    tg_span scope = {before(self, name.start, SAME_SCOPE).start, after(self, name.end, SAME_SCOPE).end};
    for (tg_span word = {scope.start, scope.start}; word.end < scope.end; word.start = word.end + 1) {
        word.end = tg_span_skip_word((tg_span){word.start, scope.end}, "_");
        if (word.start != name.start && word.end - word.start == name.end - name.start &&
            memcmp(word.start, name.start, (size_t)(name.end - name.start)) == 0 &&
            !is_among(peek(self, word.end, 0), "\r\n"))
            return true;
    }
    return false;
}

/* Past the `=` of `name=`, `"name": `, `environ["name"] = `, `name: str = ` or `name ...... `; else NULL. */
static const char *skip_assignment(const tg_secret_search *self, const char *at) {
    at = skip(self, skip(self, at, "\\\"']"), " \t");
    tg_span rest = after(self, at, NEARBY);
    if (tg_span_starts_with(rest, "%3D")) /* in a URL within a URL */
        return at + strlen("%3D");
    if (tg_span_starts_with(rest, "...."))
        return skip(self, skip(self, at, "."), " \t");
    if (!is_among(peek(self, at, 0), ":=") || peek(self, at, 1) == *at)
        return NULL;
    const char *type = skip(self, at + 1, " "), *type_end = tg_span_skip_word(after(self, type, 40), "[]| ");
    if (*at == ':' && peek(self, type_end, 0) == '=' &&
        tg_span_is_among((tg_span){type, tg_span_skip_word((tg_span){type, type_end}, "")},
                         " final optional str "))
        at = type_end;
    return skip(self, at + 1, " \t");
}

/* Past what parts two words of a command, of a shell's line, or of a printed list; else NULL. */
static const char *skip_gap(const tg_secret_search *self, const char *at) {
    if (self->kind == TG_SEARCH_COMMAND && at < self->text.end && !*at)
        return at + 1;
    if (is_among(peek(self, at, 0), "\"'") && peek(self, at, 1) == ',') {
        at = skip(self, at + 2, " ");
        return is_among(peek(self, at, 0), "\"'") && peek(self, at, 1) != '-' ? at : NULL;
    }
    return is_among(peek(self, at, 0), " \t") ? skip(self, at, " \t") : NULL;
}

/* Whether `at` starts a word of a command, other than the line that a shell is given after -c. */
static bool starts_argument(const tg_secret_search *self, const char *at) {
    return self->kind == TG_SEARCH_COMMAND && !peek(self, at, -1) &&
           !(peek(self, at, -2) == 'c' && (peek(self, at, -3) == '-' || peek(self, at, -4) == '-'));
}

/* The password of `-u me:password`. Docker's -u 1000:1000 and Python's -u C:\train.py have none. */
static bool find_user_password(tg_secret_search *self, tg_span value) {
    const char *colon = tg_span_find(value, ":");
    return colon && !is_among(peek(self, colon, 1), "/\\") &&
           skip(self, colon + 1, "0123456789") < value.end &&
           accept(self, TG_SECRET_ALWAYS, (tg_span){colon + 1, value.end});
}

/* To most programs, -p means something else. */
static bool is_password_option(const tg_secret_search *self, const char *at) {
    tg_span line = before(self, at, NEARBY);
    for (const char *each = line.start; each < line.end; each++)
        line.start = is_among(*each, "\n;&|") ? each : line.start;
    return tg_span_starts_with(after(self, at, 2), "-p") &&
           (tg_span_find(line, "sshpass") || tg_span_find(line, "mysql") ||
            (tg_span_find(line, "docker") && tg_span_find(line, "login")));
}

static tg_secrecy secrecy_in_place(const tg_secret_search *self, tg_span name) {
    char leader = peek(self, name.start, -1);
    if ((is_among(leader, "?&") &&
         tg_span_is_among(name, " auth sig signature token x-amz-signature x-goog-signature ")) ||
        (leader == ';' && tg_span_is_among(name, " pwd ")) || tg_span_is_among(name, " --pass --pw --pwd ") ||
        is_password_option(self, name.start))
        return TG_SECRET_ALWAYS;
    return is_among(leader, "?&") && tg_span_is_among(name, " code ") ? TG_SECRET_IF_RANDOM
                                                                      : tg_secrecy_of_name(name);
}

/* A name, and the start of the value that it is given. */
typedef struct {
    tg_span name;
    const char *start;
    bool is_assigned; /* and not merely the word before it */
} naming;

static tg_span read_value(const tg_secret_search *self, naming given, tg_secrecy secrecy, bool *is_quoted) {
    tg_span value;
    bool is_argument = !given.is_assigned && starts_argument(self, given.start);
    if ((*is_quoted = !is_argument && quoted_value(self, given.start, &value)))
        return value;
    if (is_argument && secrecy == TG_SECRET_ALWAYS)
        return (tg_span){given.start, skip_until((tg_span){given.start, self->text.end}, "")};
    value = bare_value(self, given.start,
                       is_argument || (given.is_assigned && starts_argument(self, given.name.start)));
    /* These headers' values have blanks in them. */
    if (given.is_assigned && tg_span_is_among(given.name, COOKIES))
        value.end = skip_until(after(self, given.start, LONGEST_VALUE), "\r\n\"'");
    else if (tg_span_is_among(value, SCHEMES) && peek(self, value.end, 0) == ' ')
        value.end = bare_value(self, value.end + 1, false).end;
    return value;
}

/* It only says where the secret comes from: os.environ["KEY"], or "Bearer $TOKEN". */
static bool is_reference(const tg_secret_search *self, tg_span value, bool is_quoted) {
    tg_span scheme = {value.start, tg_span_skip_word(value, "")};
    if (scheme.end < value.end && *scheme.end == ' ' && tg_span_is_among(scheme, SCHEMES))
        return !tg_secrecy_covers(TG_SECRET_ALWAYS, (tg_span){scheme.end + 1, value.end});
    return !is_quoted && (self->kind == TG_SEARCH_SOURCE ? is_expression(self, value)
                                                         : tg_span_starts_with(value, "os.environ") ||
                                                               tg_span_starts_with(value, "os.getenv"));
}

/* In prose, `password` is followed by any word. An option is not, nor is yacs's `DB.PASSWORD value`. */
static bool takes_next_word(const tg_secret_search *self, tg_span name) {
    return *name.start == '-' || tg_span_is_among(name, " bearer ") ||
           (starts_argument(self, name.start) && tg_span_find(name, ".") &&
            isupper((unsigned char)name.end[-1]));
}

static bool find_named(tg_secret_search *self, tg_span name) {
    if (name.end - name.start > 2 && is_password_option(self, name.start))
        return accept(self, TG_SECRET_ALWAYS, bare_value(self, name.start + 2, false));
    if (tg_span_starts_with(name, "-u") && name.end - name.start > 2 && peek(self, name.end, 0) == ':')
        return find_user_password(self, bare_value(self, name.start, false));
    bool is_element = peek(self, name.start, -1) == '<' && peek(self, name.end, 0) == '>';
    const char *assigned = is_element ? name.end + 1 : skip_assignment(self, name.end);
    naming given = {name, assigned ? assigned : skip_gap(self, name.end), assigned != NULL};
    if (!given.start || given.start == self->text.end || (!assigned && *given.start == '-'))
        return false;
    bool is_user = tg_span_is_among(name, " -u --user --proxy-user "), is_quoted;
    bool is_prose = !assigned && !takes_next_word(self, name);
    if (is_prose && bare_value(self, given.start, false).end - given.start < SHORTEST_IN_PROSE)
        return false; /* which spares most words of a text the look at their names */
    tg_secrecy secrecy =
        assigned && tg_span_is_among(name, COOKIES) ? TG_SECRET_ALWAYS : secrecy_in_place(self, name);
    if (!secrecy && !is_user)
        return false;
    tg_span value = read_value(self, given, is_prose ? TG_SECRET_IF_RANDOM : secrecy, &is_quoted);
    return !is_reference(self, value, is_quoted) &&
           (is_user ? find_user_password(self, value)
                    : accept(self, is_prose ? TG_SECRET_IF_RANDOM : secrecy, value));
}

/* The password of me:password@host, which has no scheme. `at` is just past the colon. */
static bool find_bare_login(tg_secret_search *self, const char *at) {
    tg_span password = {at, skip_until(after(self, at, NEARBY), " \t\r\n\"'/:@")};
    return peek(self, password.end, 0) == '@' && isalnum((unsigned char)peek(self, at, -2)) &&
           !tg_span_starts_with(after(self, password.end, NEARBY), "@sha256:") &&
           accept(self, TG_SECRET_IF_RANDOM, password);
}

static bool find_here(tg_secret_search *self, const char *at) {
    if (*at == ':')
        return tg_span_starts_with(after(self, at, 3), "://")
                   ? find_login(self, at + 3) || find_webhook(self, at + 3)
                   : find_bare_login(self, at + 1);
    if (find_private_key(self, at) || (starts_word(self, at) && find_token(self, at)))
        return true;
    char last = peek(self, at, -1);
    if (isalnum((unsigned char)last) || is_among(last, "_-."))
        return false;
    tg_span name = {at, tg_span_skip_word((tg_span){at, self->text.end}, "_-.")};
    size_t length = (size_t)(name.end - at);
    while (length && at[length - 1] == '.')
        length--;
    return length && find_named(self, (tg_span){at, at + length});
}

bool tg_secret_search_next(tg_secret_search *search) {
    for (const char *at = search->found.end ? search->found.end : search->text.start; at < search->text.end;
         at++)
        if (find_here(search, at))
            return true;
    return false;
}
