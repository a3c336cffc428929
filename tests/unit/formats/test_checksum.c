/* Linked with stand-ins for os/attribute.h, so this runs as on a file system without extended attributes. */
#include <libdeflate.h>

#include "check.h"
#include "disk/durable.h"
#include "formats/bytes.h"
#include "formats/checksum.h"
#include "os/attribute.h"
#include "os/file.h"

bool tg_attribute_write(const char *path, const char *name, const void *bytes, size_t size) {
    (void)path, (void)name, (void)bytes, (void)size;
    return false;
}

bool tg_attribute_read(const char *path, const char *name, void *bytes, size_t size) {
    return tg_attribute_write(path, name, bytes, size);
}

bool tg_attribute_is_supported(const char *path) {
    return tg_attribute_write(path, NULL, NULL, 0);
}

static uint8_t data[300000];
static uint64_t seed = 1;

static tg_checksum checksum_of(size_t size) {
    tg_checksum checksum = {0};
    tg_checksum_add(&checksum, data, size);
    return checksum;
}

static void test_pieces_of_any_size_give_the_crc_of_each_block(void) {
    for (int round = 0; round < 100; round++) {
        size_t size = round < 3 ? 16383u + (unsigned)round : check_random(&seed, sizeof data);
        tg_checksum pieces = {0}, whole = checksum_of(size);
        for (size_t at = 0, piece; at < size; at += piece) {
            piece = (size_t)tg_bytes_least(check_random(&seed, 5000), size - at);
            tg_checksum_add(&pieces, data + at, piece);
        }
        CHECK(tg_checksum_equal(&pieces, &whole));
        size_t block = (size_t)tg_checksum_block_size(size);
        for (size_t at = 0; at < size; at += block)
            CHECK(whole.blocks[at / block] ==
                  libdeflate_crc32(0, data + at, (size_t)tg_bytes_least(block, size - at)));
    }
}

static void test_one_changed_byte_is_located_and_two_are_not(void) {
    for (int round = 0; round < 300; round++) {
        size_t size = 100 + check_random(&seed, sizeof data - 100),
               at = check_random(&seed, (uint32_t)size - 8);
        uint8_t change = (uint8_t)(1 + check_random(&seed, 255)), bits;
        uint64_t offset;
        tg_checksum before = checksum_of(size);
        data[at] ^= change;
        tg_checksum after = checksum_of(size);
        CHECK(tg_checksum_locate(&before, &after, &offset, &bits) && offset == at && bits == change);
        data[at + 8] ^= 1;
        after = checksum_of(size);
        CHECK(!tg_checksum_locate(&before, &after, &offset, &bits));
    }
}

static void test_without_attributes_the_record_survives_a_rename_and_a_move(void) {
    tg_checksum found, expected = checksum_of(1000);
    bool written_since = true;
    CHECK(tg_file_remove("checksum-a", NULL) && tg_file_remove("checksum-b", NULL) &&
          tg_folder_make("checksum-a", NULL));
    CHECK(tg_durable_write("checksum-a/model", data, 1000, NULL) &&
          tg_durable_write("checksum-a/other", data, 1000, NULL));
    CHECK(tg_checksum_record("checksum-a/model", NULL, NULL));
    CHECK(!tg_checksum_record("checksum-a/other", &(tg_checksum){.size = 999}, NULL));
    CHECK(tg_file_rename("checksum-a/model", "checksum-a/best", NULL) &&
          tg_file_rename("checksum-a", "checksum-b", NULL));
    CHECK(tg_checksum_look_up("checksum-b/best", &found, &written_since));
    CHECK(tg_checksum_equal(&found, &expected) && !written_since);
    CHECK(!tg_checksum_look_up("checksum-b/other", &found, &written_since));
    CHECK(tg_file_remove("checksum-b", NULL));
}

int main(void) {
    for (size_t at = 0; at < sizeof data; at++)
        data[at] = (uint8_t)check_random(&seed, 256);
    RUN(test_pieces_of_any_size_give_the_crc_of_each_block);
    RUN(test_one_changed_byte_is_located_and_two_are_not);
    RUN(test_without_attributes_the_record_survives_a_rename_and_a_move);
}
