/* Numbers laid out by an edited PICTURE. */
#pragma once
#include "simulate/random.h"

/* A random number that fills every digit position of a picture such as $$,$$9.99CR or +9.99E+99, in ASCII.
 * The caller frees it. */
char *picture_random_number(const char *picture, struct random *dice);
