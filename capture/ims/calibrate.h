/* Finds, in a site's own IMS log, the two offsets that IBM's public pages leave out. No I/O. */
#pragma once
#include "base/bytes.h"

/* One offset, with the evidence for it. */
struct finding_of_offset {
    int offset;     /* 0 if none fits */
    int rivals;     /* other offsets that fit as many records */
    int64_t fits;   /* records that fit it */
    int64_t tested; /* records of the kind that it is about */
};

typedef struct calibration calibration;
calibration *calibration_new(void);
void calibration_free(calibration *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(calibration, calibration_free)

/* False once more records would add nothing. */
bool calibration_add(calibration *trial, struct bytes record);

/* The offset must fit every X'9904' record that was tested. */
struct finding_of_offset calibration_elements_pointer(const calibration *trial);
/* Only the commits and aborts of units with captured changes can fit. */
struct finding_of_offset calibration_token(const calibration *trial);
