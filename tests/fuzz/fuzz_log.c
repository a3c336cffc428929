/* Any bytes give a verdict that is clean text, and the same one however the bytes are cut. */
#include "../unit/explain.h"
#include "fuzz.h"
#include "model/verdict_json.h"
#include "report/verdict.h"

static void report(const uint8_t *bytes, size_t size, size_t piece, tg_text text) {
    static tg_verdict verdict, back;
    tg_diagnose(read_in_pieces(bytes, size, piece), NULL, &verdict);
    json_t *json = tg_verdict_to_json(&verdict);
    CHECK(tg_verdict_from_json(json, &back) && back.evidence_count == verdict.evidence_count);
    json_decref(json);
    tg_report_verdict_full(&text, &verdict);
    CHECK(!text.cut && !strpbrk(text.data, "\033\r\a"));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static char whole[TG_REPORT_VERDICT_SIZE], in_pieces[TG_REPORT_VERDICT_SIZE];
    report(bytes, size, size + 1, TG_TEXT(whole));
    report(bytes, size, 1 + size % 7, TG_TEXT(in_pieces));
    CHECK_TEXT(in_pieces, whole);
    return 0;
}
