# An IMS database that two subsystems and DL/I batch jobs share. With QUEUE and TARGET unset, it needs no server.
name: cards
queue: ${QUEUE:-local:cards.queue.db}
source:
  type: ims
  logs: [logs/ims1-*.log, logs/ims2-*.log]
  feed: feed.jsonl
target: ${TARGET:-sqlite:bank.db}
mappings:
  cards:
    dbd: CARDDB.dbd
    segment: CARD
    copybook: card.cpy
    fields:
      EXPIRES: {date: "%Y%m%d"}
  charges:
    dbd: CARDDB.dbd
    segment: CHARGE
    copybook: charge.cpy
    fields:
      CHARGED-AT: {date: "%Y%m%d%H%M%S"}
