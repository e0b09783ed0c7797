# Put your own pipeline here, and its copybooks beside it. keda.yaml repeats the name and the brokers.
name: bank
queue: kafka://kafka.data.svc:9093
kafka:
  security.protocol: sasl_ssl
  ssl.ca.location: /run/secrets/ironwake/kafka-ca.pem
  sasl.mechanisms: SCRAM-SHA-512
  sasl.username: ${file:/run/secrets/ironwake/kafka-user}
  sasl.password: ${file:/run/secrets/ironwake/kafka-password}
partitions: 4
source:
  type: cics
  logs: [/mnt/logs/cics-*.log]
target: "postgresql://bank:${file:/run/secrets/ironwake/postgres-password}@postgres.data.svc:5432/bank\
  ?sslmode=verify-full&sslrootcert=/run/secrets/ironwake/postgres-ca.pem"
on_invalid: exception
jobs:
  work_dir: /var/lib/ironwake/jobs
stats:
  file: /var/lib/ironwake/stats.db
  report: /var/lib/ironwake/stats.html
mappings:
  accounts:
    dataset: BANK.ACCOUNTS.KSDS
    copybook: account.cpy
    key: [ACCOUNT-ID]
    fields:
      OPENED: {date: "%Y%m%d"}
