#include <jansson.h>

#include "base/secrets.h"
#include "base/words.h"
#include "check.h"

static void test_any_bytes_cut_anywhere_become_text_that_json_takes(void) {
    static const char *const pieces[] = {"a",    "é",  "模",   "😀",        "\033[31m",
                                         "\033", "\r", "\xff", "\xc2\x9b", "\xed\xa0\x80"};
    uint64_t seed = 5;
    for (int trial = 0; trial < 20000; trial++) {
        char raw[64], clean[32];
        tg_text bytes = TG_TEXT(raw), text = tg_text_over(clean, 1 + check_random(&seed, sizeof clean));
        for (int i = 0; i < 10; i++)
            tg_text_add(&bytes, "%s", pieces[check_random(&seed, TG_COUNT(pieces))]);
        tg_text_add_clean(&text, raw, check_random(&seed, (uint32_t)bytes.length + 1));
        json_t *json = json_string(clean);
        CHECK(json && !strpbrk(clean, "\033\r") && !strstr(clean, "\xc2\x9b") &&
              strlen(clean) == text.length);
        json_decref(json);
    }
}

static void test_figures_read_as_people_write_them(void) {
    CHECK(strcmp(tg_text_count(1234567).text, "1,234,567") == 0);
    CHECK(strcmp(tg_text_count(-123).text, "-123") == 0);
    CHECK(strcmp(tg_text_duration(0.44).text, "0.4 s") == 0);
    CHECK(strcmp(tg_text_duration(7500).text, "2 h 5 min") == 0);
    CHECK(strcmp(tg_text_size(999999).text, "1.0 MB") == 0);
}

static void check_words(char **words, const char *expected) {
    char joined[256];
    tg_text text = TG_TEXT(joined);
    for (size_t i = 0; i < tg_words_count(words); i++)
        tg_text_add(&text, "[%s]", words[i]);
    CHECK_TEXT(joined, expected);
    tg_words_free(&words);
}

static char **split(const char *line) {
    char **words = NULL;
    CHECK(tg_words_split(&words, line, NULL));
    return words;
}

static void test_words_split_without_a_shell(void) {
    check_words(split(" --resume '{checkpoint}' a\\ b \"c 'd'\" '' $X;* C:\\runs\\last.pt\r\n"),
                "[--resume][{checkpoint}][a b][c 'd'][][$X;*][C:\\runs\\last.pt]");
}

static void check_masked(const char *line, const char *expected) {
    char **command = split(line), **masked = NULL;
    bool found;
    CHECK(tg_secrets_mask(&masked, command, &found));
    CHECK(found == (strstr(expected, "***") != NULL));
    check_words(masked, expected);
    tg_words_free(&command);
}

static void test_secrets_are_masked_and_lookalikes_are_not(void) {
    check_masked("x --hub_token abc --api-key=abc", "[x][--hub_token][***][--api-key=***]");
    check_masked("sh -c 'HF_TOKEN=abc python x'", "[sh][-c][HF_TOKEN=*** python x]");
    check_masked("x --token 0123456789abcdef s3://me:word@host", "[x][--token][***][s3://***@host]");
    check_masked("x --pad-token <|end_of_the_text|> --sort-key loss",
                 "[x][--pad-token][<|end_of_the_text|>][--sort-key][loss]");
    check_masked("x --metric_key eval_mean_accuracy_top5 --label-key=segmentation_masks",
                 "[x][--metric_key][eval_mean_accuracy_top5][--label-key=segmentation_masks]");
}

int main(void) {
    RUN(test_any_bytes_cut_anywhere_become_text_that_json_takes);
    RUN(test_figures_read_as_people_write_them);
    RUN(test_words_split_without_a_shell);
    RUN(test_secrets_are_masked_and_lookalikes_are_not);
    return 0;
}
