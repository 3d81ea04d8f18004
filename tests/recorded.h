/* What the tests of the collectors share: a folder to record in, and reading what lands there. */
#ifndef TILERUN_TESTS_RECORDED_H
#define TILERUN_TESTS_RECORDED_H

#include "chips.h"

#include <ftw.h>
#include <jansson.h>
#include <unistd.h>

static char temporary[64], output[96];
static json_t *records; /* l2_perf_records.json */

static inline int remove_entry(const char *path, const struct stat *about, int kind,
                               struct FTW *at) {
    (void)about, (void)kind, (void)at;
    return remove(path);
}

static inline int remove_temporary(void **state) {
    name_failed_round(state);
    json_decref(records);
    records = NULL;
    int failed = *temporary ? nftw(temporary, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : 0;
    *temporary = '\0';
    return failed;
}
#define RECORDED_CASE(name) cmocka_unit_test_teardown(name, remove_temporary)

/* A folder that does not exist yet, and nor does its parent. */
static inline const char *new_output(void) {
    static int made;
    if (!*temporary) {
        snprintf(temporary, sizeof temporary, "/tmp/tilerun-test-XXXXXX");
        assert_non_null(mkdtemp(temporary));
    }
    snprintf(output, sizeof output, "%s/%d/a folder", temporary, made++);
    return output;
}

static inline const char *in_output(const char *name) {
    static char path[256];
    snprintf(path, sizeof path, "%s/%s", output, name);
    return path;
}

static inline bool has_file(const char *name) { return access(in_output(name), F_OK) == 0; }

/* The caller frees it. It ends with a zero. */
static inline char *read_file(const char *name, size_t *size) {
    FILE *file = fopen(in_output(name), "r");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0, "no %s", name);
    *size = (size_t)ftell(file);
    rewind(file);
    char *bytes = calloc(*size + 1, 1);
    REQUIRE(bytes && fread(bytes, 1, *size, file) == *size, "cannot read %s", name);
    fclose(file);
    return bytes;
}

static inline bool file_contains(const char *name, const char *text) {
    size_t size;
    char *bytes = read_file(name, &size);
    bool contains = memmem(bytes, size, text, strlen(text));
    free(bytes);
    return contains;
}

static inline json_t *read_json(const char *name) {
    json_error_t error;
    json_t *value = json_load_file(in_output(name), JSON_REJECT_DUPLICATES, &error);
    REQUIRE(value, "%s: %s", name, error.text);
    return value;
}

static inline json_t *member(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    REQUIRE(value, "no \"%s\"", name);
    return value;
}

static inline double number_in(const json_t *object, const char *name) {
    return json_number_value(member(object, name));
}
static inline int64_t whole_in(const json_t *object, const char *name) {
    return json_integer_value(member(object, name));
}

static inline int64_t pool_count(const char *pool, const char *which) {
    return whole_in(member(member(records, "pools"), pool), which);
}

/* Reads the swimlane, checks that every pool adds up, and returns how many blocks it has. */
static inline size_t read_records(void) {
    json_decref(records);
    records = read_json("l2_perf_records.json");
    const char *pool;
    json_t *counts;
    json_object_foreach(member(records, "pools"), pool, counts) {
        assert_int_equal(whole_in(counts, "mismatch"), 0);
        assert_int_equal(whole_in(counts, "collected") + whole_in(counts, "dropped"),
                         whole_in(counts, "device_total"));
    }
    size_t blocks = json_array_size(member(records, "tasks"));
    assert_int_equal(blocks, pool_count("blocks", "collected"));
    return blocks;
}

static inline size_t finish_and_read(void) {
    assert_ok(tr_profile_finish(rt));
    return read_records();
}

#define FOR_ITEMS(item, array)                                                                     \
    for (size_t item##_index = 0; item##_index < json_array_size(array); item##_index++)           \
        for (json_t *item = json_array_get(array, item##_index); item; item = NULL) /* NOLINT */
#define FOR_BLOCKS(block) FOR_ITEMS(block, member(records, "tasks"))

static inline const char *kernel_of(const json_t *block) {
    char id[24];
    snprintf(id, sizeof id, "%" PRId64, whole_in(block, "func_id"));
    return json_string_value(member(member(records, "callable_id_to_name"), id));
}

#endif
