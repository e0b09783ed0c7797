# The pipeline of compose.yaml, which mounts examples/bank beside it.
name: bank
queue: kafka://kafka:19092
partitions: 2
source:
  type: cics
  logs: [/var/lib/ironwake/logs/cics-*.log]
target: postgresql://ironwake:${POSTGRES_PASSWORD}@postgres:5432/bank
mappings:
  accounts:
    dataset: BANK.ACCOUNTS.KSDS
    copybook: bank/account.cpy
    key: [ACCOUNT-ID]
    fields:
      OPENED: {date: "%Y%m%d"}
  loans:
    dataset: BANK.LOANS.KSDS
    copybook: bank/loan.cpy
    key: [LOAN-BOOK, LOAN-NUMBER]
    fields:
      NEXT-DUE: {date: "%d.%m.%Y"}
