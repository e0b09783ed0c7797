/* Turning a change that cannot be applied into an exception, within limits. */
#include "apply/session/parts.h"

#include <inttypes.h>

#include "base/log.h"

/* Each exception adds to a mapping's pressure and each good record takes from it, in the proportion of the limit.
 * So the engine stops after this many exceptions in a row, or in time at any rate above the limit. */
#define EXCEPTIONS_IN_A_ROW 200

struct fault fault_of(enum refusal refusal, const struct error *err)
{
    const char *kind = refusal == REFUSAL_INVALID ? "invalid" : refusal == REFUSAL_CONFLICT ? "conflict" : "rejected";
    return (struct fault){kind, err->field, err->cause};
}

static bool within_limits(session *work, size_t mapping, const struct change *change, struct error *err)
{
    const struct exception_limits *limits = &work->settings->limits;
    struct tally *tally = &work->point.tallies[mapping];
    int64_t most_open = MAX(limits->open / work->settings->partitions, 1);
    tally->pressure += 100 - limits->percent;
    if (tally->pressure > (100 - limits->percent) * EXCEPTIONS_IN_A_ROW && limits->percent < 100) {
        error_add_context(err, "not diverted: over %d%% of this mapping's recent changes are exceptions",
                          limits->percent);
        return error_set_hint(err,
                              "The copybook or code page is probably wrong: try \"ironwake check --data\", mend it, "
                              "and run again. If the data really is this bad, raise \"max_exception_percent\".");
    }
    if (ledger_open_count(work->ledger) >= most_open && ledger_find(work->ledger, mapping, change) == NULL) {
        error_add_context(err, "not diverted: the limit of %" PRId64 " open exceptions is reached", most_open);
        return error_set_hint(err,
                              "Mend the cause and run \"ironwake recycle\", dismiss them with \"ironwake exceptions "
                              "dismiss\", or raise \"max_open_exceptions\".");
    }
    return true;
}

bool divert_change(session *work, size_t mapping, const struct ended_change *ended, enum refusal refusal,
                   struct error *err)
{
    if (!within_limits(work, mapping, &ended->message.change, err))
        return false;
    struct fault fault = fault_of(refusal, err);
    struct message message = {.kind = MESSAGE_EXCEPTION,
                              .origin = ended->message.origin,
                              .exception = {.mapping = bytes_of_text(work->names[mapping]),
                                            .field = bytes_of_text(fault.field),
                                            .cause = bytes_of_text(fault.cause),
                                            .change = ended->encoded,
                                            .commit = work->message,
                                            .commit_offset = work->place.commit_offset}};
    memcpy(message.stream, ended->message.stream, STREAM_ID_LENGTH);
    g_auto(buffer) encoded = {0};
    outlet_queue(&work->outgoing, TO_EXCEPTIONS, &message, &encoded);
    int64_t count = ++work->point.tallies[mapping].counts[COUNT_DIVERTED];
    if (worth_reporting(count))
        log_warning("diverted change %" PRId64 " of mapping \"%s\" to %s: %s", count, work->names[mapping],
                    work->settings->exception_topic, fault.cause);

    struct diverted diverted;
    if (!diverted_decode(&diverted, buffer_bytes(&encoded), err))
        return false;
    ledger_add(work->ledger, mapping, &diverted, fault.kind, lane_old_key(&work->lanes[mapping], &ended->message),
               false);
    return true;
}
