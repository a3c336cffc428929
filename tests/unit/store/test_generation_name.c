#include "check.h"
#include "store/generation_name.h"

static bool same_family(const char *one, const char *other) {
    return tg_name_read(one).family == tg_name_read(other).family;
}

static void test_a_series_is_one_family(void) {
    CHECK(same_family("/a/step_9.pt", "/a/step_10.pt"));
    CHECK(same_family("/a/epoch=1-loss=0.52.ckpt", "/a/epoch=12-loss=0.4.ckpt"));
    CHECK(same_family("/a/checkpoint-5/model.pt", "/a/checkpoint-10/model.pt"));
    CHECK(same_family("/a/sync", "/a/sync_"));
    CHECK(same_family("/a/step5_rank1.pt", "/a/step6_rank1.pt"));
    CHECK(!same_family("/a/model_5.pt", "/a/optim_5.pt"));
}

static void test_ranks_and_shards_are_families_of_their_own(void) {
    CHECK(!same_family("/a/rank0.pt", "/a/rank1.pt"));
    CHECK(!same_family("/a/rank_0/model.pt", "/a/rank_1/model.pt"));
    CHECK(!same_family("/a/model-00001-of-00002.safetensors", "/a/model-00002-of-00002.safetensors"));
    CHECK(!same_family("/a/__0_0.distcp", "/a/__1_0.distcp"));
    CHECK(tg_name_read("/a/rank0.pt").part && !tg_name_read("/a/rank0.pt").numbered);
}

static void test_words_count_only_in_the_files_own_name(void) {
    CHECK(tg_name_read("/a/model_best.pth").best && tg_name_read("/a/modelBest.pt").best);
    CHECK(!tg_name_read("/best/model.pt").best && !tg_name_read("/a/asbestos.pt").best);
    CHECK(tg_name_read("/a/Latest.pt").last && !tg_name_read("/a/elastic.pt").last);
    CHECK(tg_name_read("/a/global_step100/x.pt").in_folder && !tg_name_read("/a/exp3/x.pt").in_folder);
}

static void test_a_backup_is_told_from_a_rename_into_place(void) {
    CHECK(tg_name_is_backup("last.pt", "last.pt.bak") && tg_name_is_backup("last.pt", "last_old.pt"));
    CHECK(tg_name_is_backup("last.pt", "last.pt.1") && tg_name_is_backup("last.pt", "last.pt~"));
    CHECK(!tg_name_is_backup("last.pt.tmp", "last.pt") && !tg_name_is_backup("tmp1234", "fold1.pt"));
}

static void test_wildcards_match_as_in_a_shell(void) {
    CHECK(tg_name_matches("*", "") && tg_name_matches("a*b*.pt", "abab.pt.pt") &&
          tg_name_matches("a?c*", "abc"));
    CHECK(!tg_name_matches("*.pt", "a.pt.tmp") && !tg_name_matches("a?", "a") && !tg_name_matches("", "a"));
}

int main(void) {
    RUN(test_a_series_is_one_family);
    RUN(test_ranks_and_shards_are_families_of_their_own);
    RUN(test_words_count_only_in_the_files_own_name);
    RUN(test_a_backup_is_told_from_a_rename_into_place);
    RUN(test_wildcards_match_as_in_a_shell);
    return 0;
}
