#include "queue/kafka/group_members.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define CENSUS_MS 3000

char *member_client_id(const char *stem, const char *tag)
{
    return g_strdup_printf("%s/%s/%s/%d", stem, tag, g_get_host_name(), getpid());
}

/* A container that is started again has the host name and the process id that it had before. */
static bool has_ended(const char *host, const char *process)
{
    gint64 id;
    return strcmp(host, g_get_host_name()) == 0 && g_ascii_string_to_signed(process, 10, 1, INT32_MAX, &id, NULL) &&
           (id == getpid() || (kill((pid_t)id, 0) != 0 && errno == ESRCH));
}

void census_add(struct census *census, const char *client_id, const char *tag)
{
    g_auto(GStrv) parts = g_strsplit(client_id, "/", -1);
    guint count = g_strv_length(parts);
    if (count >= 4 && has_ended(parts[count - 2], parts[count - 1]))
        return;
    int order = strcmp(count >= 4 ? parts[count - 3] : "", tag);
    census->colleagues += order == 0;
    census->strangers += order != 0;
    census->senior_strangers += order < 0;
}

/* Not rd_kafka_DescribeConsumerGroups: an admin request to a group's coordinator aborts the process if it meets a lost
 * connection (confluentinc/librdkafka#4605). */
struct census census_take(struct kafka_queue *kafka, const char *group, const char *tag)
{
    const struct rd_kafka_group_list *found = NULL;
    struct census census = {0};
    rd_kafka_resp_err_t code = rd_kafka_list_groups(kafka->consumer, group, &found, CENSUS_MS);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR__PARTIAL)
        return census;
    for (int i = 0; found->group_cnt > 0 && i < found->groups[0].member_cnt; i++)
        census_add(&census, found->groups[0].members[i].client_id, tag);
    rd_kafka_group_list_destroy(found);
    return census;
}
