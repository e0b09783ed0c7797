/* Pipelines written in a test, and their records as text. Data is in ISO-8859-1, so that tests can spell it. */
#pragma once
#include "cli/pipeline.h"
#include "support/scratch.h"

#define SHOP_DBD SOURCE_DIR "/tests/fuzz/seeds/dbd/shop.dbd"
#define RAW(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

#define assert_mentions(text, part) cr_assert(strstr(text, part) != NULL, "\"%s\" is not in: %s", part, text)

void mapped_write(const char *name, const char *text);
/* Entries are separated by ". ". */
void mapped_write_copybook(const char *name, const char *entries);

/* `mappings` is the YAML flow map of that section, without its braces. NULL if it is refused. */
struct pipeline *mapped_try(const char *source_type, const char *mappings, struct error *err);
struct pipeline *mapped_load(const char *source_type, const char *mappings);
/* One VSAM mapping, "t", with these settings. */
struct pipeline *mapped_data_set(const char *entries, const char *settings);
void assert_refused(const char *source_type, const char *mappings, const char *part_of_cause);

/* These give "name=value name=value", or "filtered", "unsure name=value" or "invalid: cause". The text lasts until
 * the next call. */
const char *mapped_row(const struct mapping *mapping, struct source_record record);
const char *mapped_key(const struct mapping *mapping, struct source_record record);
/* For a KSDS's record. */
const char *mapped_text_row(const struct mapping *mapping, const char *image);
