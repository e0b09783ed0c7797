/* Who is in a consumer group. A member's client id ends in /TAG/HOST/PROCESS. */
#pragma once
#include "queue/kafka/kafka.h"

/* The caller frees it. */
char *member_client_id(const char *stem, const char *tag);

/* Leaves out processes of this host that have ended, and so this one too. */
struct census {
    int colleagues; /* members with our tag */
    int strangers;
    int senior_strangers; /* those whose tag sorts before ours */
};
void census_add(struct census *census, const char *client_id, const char *tag);
/* Empty if the brokers do not tell. */
struct census census_take(struct kafka_queue *kafka, const char *group, const char *tag);
