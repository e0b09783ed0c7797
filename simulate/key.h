/* Turns the numbers 0, 1, 2... into distinct, valid keys, by counting through the key's fields like an odometer. */
#pragma once
#include "simulate/record.h"

typedef struct key_maker key_maker;

/* Counts in the fields under `items` that lie in the recipe's key, except tables' counts and those that one of `makers`
 * fixes. */
key_maker *key_maker_new(const struct record_recipe *recipe, const struct item *const *items, size_t item_count,
                         const GPtrArray *makers);
void key_maker_free(key_maker *keys); /* accepts NULL */

/* How many distinct keys there are, up to UINT32_MAX. */
uint32_t key_capacity(const key_maker *keys);
void key_write(const key_maker *keys, uint32_t number, uint8_t *record);
