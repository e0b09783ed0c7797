# Two VSAM data sets under CICS. With QUEUE and TARGET unset, it needs no server.
name: accounts
queue: ${QUEUE:-local:accounts.queue.db}
source:
  type: cics
  logs: [logs/cics-*.log]
target: ${TARGET:-sqlite:bank.db}
mappings:
  accounts:
    dataset: BANK.ACCOUNTS.KSDS
    copybook: account.cpy
    key: [ACCOUNT-ID]
    fields:
      OPENED: {date: "%Y%m%d"}
  loans:
    dataset: BANK.LOANS.KSDS
    copybook: loan.cpy
    key: [LOAN-BOOK, LOAN-NUMBER]
    fields:
      NEXT-DUE: {date: "%d.%m.%Y"}
