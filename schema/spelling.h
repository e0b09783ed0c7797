/* Two source keys can differ in a sign's code or in padding, and decode to one row's key. A key's spelling tells such
 * keys apart; a set of spellings is their union. Pure. */
#pragma once
#include "schema/mapping.h"

#define SPELLED_COLUMNS 16

/* A byte for each key column, with a bit for each way of writing it. */
struct spellings {
    int64_t words[SPELLED_COLUMNS / sizeof(int64_t)];
};

/* Of a KSDS's key that lies at `key_start`, or of an IMS concatenated key, which may be an ancestor's. */
struct spellings spelling_of(const struct mapping *mapping, struct bytes key, int32_t key_start);

static inline void spellings_add(struct spellings *set, struct spellings more)
{
    for (size_t i = 0; i < G_N_ELEMENTS(set->words); i++)
        set->words[i] |= more.words[i];
}

/* The first key column that the set has also written in another way than `one`, with what may be the same value;
 * or -1. */
int spellings_differ(struct spellings set, struct spellings one);
