/* The settings of one session, by Spark's names. The caller locks. */
#pragma once

#include "base/buffer.h"
#include "base/options.h"
#include "base/settings.h"

#define CURRENT_DATABASE_KEY "spark.sql.catalog.spark_catalog.defaultDatabase"

typedef struct Config {
    Arena *arena;
    OptionList given; /* What the user set, in the order of the keys. */
    Settings settings;
} Config;

/* The defaults, with `given` applied. Raises for a bad value, and for a setting that would change results and that
 * miter lacks. Everything is copied to the arena. */
Config config_make(Arena *arena, OptionList given);
/* The settings given, with one changed. A NULL value removes the key. */
OptionList config_change(Arena *arena, OptionList given, const char *key, const char *value);
/* The value given, else the default; NULL for a key that has neither. */
const char *config_get(Arena *arena, const Config *config, const char *key);

typedef struct SettingInfo {
    const char *key, *default_text, *doc;
} SettingInfo;

/* Every setting that miter knows in turn; false past the last. A key that ends in * stands for all that start so. */
bool setting_at(uint32_t index, SettingInfo *info);
/* What SET -v says of a key. */
const char *setting_doc(const char *key);
/* Whether a --master names a cluster that miter can use. */
bool master_is_ray(const char *master);
/* A size such as 64k, 10MB or 1048576. */
bool size_parse(const char *text, int64_t *bytes);
/* As names_hint, for a key that is no setting. */
const char *config_hint(Arena *arena, const char *key);
