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

struct census census_take(struct kafka_queue *kafka, const char *group, const char *tag)
{
    g_autoptr(rd_kafka_AdminOptions_t) options = rd_kafka_AdminOptions_new(kafka->consumer, RD_KAFKA_ADMIN_OP_ANY);
    g_autoptr(rd_kafka_queue_t) replies = rd_kafka_queue_new(kafka->consumer);
    rd_kafka_AdminOptions_set_request_timeout(options, CENSUS_MS, NULL, 0);
    rd_kafka_DescribeConsumerGroups(kafka->consumer, &group, 1, options, replies);
    g_autoptr(rd_kafka_event_t) reply = rd_kafka_queue_poll(replies, -1);
    struct census census = {0};
    if (rd_kafka_event_error(reply) != RD_KAFKA_RESP_ERR_NO_ERROR)
        return census;
    size_t count = 0;
    const rd_kafka_ConsumerGroupDescription_t **described =
        rd_kafka_DescribeConsumerGroups_result_groups(rd_kafka_event_DescribeConsumerGroups_result(reply), &count);
    for (size_t i = 0; count == 1 && i < rd_kafka_ConsumerGroupDescription_member_count(described[0]); i++) {
        const char *id =
            rd_kafka_MemberDescription_client_id(rd_kafka_ConsumerGroupDescription_member(described[0], i));
        census_add(&census, id != NULL ? id : "", tag);
    }
    return census;
}
