/* z/OS record and block descriptor words (RDW, BDW). Both are four bytes, big-endian, and count themselves. */
#pragma once
#include "base/bytes.h"

#define DESCRIPTOR_LENGTH 4

/* The length that the RDW at `at` gives, or 0 if it is no RDW (or that of a spanned record). */
static inline size_t rdw_length(const uint8_t *at)
{
    size_t length = read_be16(at);
    return length >= DESCRIPTOR_LENGTH && read_be16(at + 2) == 0 ? length : 0;
}

/* The length that the BDW at `at` gives, or 0 if it is no BDW. With the top bit set, all other bits are the length. */
static inline size_t bdw_length(const uint8_t *at)
{
    size_t length = at[0] & 0x80 ? read_be32(at) & INT32_MAX : rdw_length(at);
    return length >= 2 * DESCRIPTOR_LENGTH ? length : 0;
}

/* Writes a descriptor word for `length` bytes, its own four included. */
static inline void descriptor_write(uint8_t *at, size_t length)
{
    write_be32(at, (uint32_t)length << 16);
}
